package manifest

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const maxPort = 65535

func (v *validator) checkLifecycle(a *App) {
	portNames := map[string]place{}
	for i, port := range a.Ports {
		at := a.at.field("ports").index(i)
		if !at.field("containerPort").written() {
			v.errorf(at.field("containerPort"), "is required")
		} else if port.ContainerPort < 1 || port.ContainerPort > maxPort {
			v.errorf(at.field("containerPort"), "must be from 1 to %d", maxPort)
		}
		if count := at.field(
			"count",
		); count.written() && (port.Count < 1 || port.ContainerPort+port.Count-1 > maxPort) &&
			port.ContainerPort <= maxPort {
			v.errorf(count, "must be at least 1, and the range must end by port %d", maxPort)
		}
		v.checkHostPort(at, port)
		if port.SocketActivated && port.Protocol == "SCTP" {
			v.errorf(at.field("socketActivated"), "needs the protocol TCP or UDP")
		}
		if _, err := strconv.Atoi(port.Name); err == nil {
			v.errorf(at.field("name"), "a port's name needs a letter")
		} else if port.Name != "" {
			v.claimName(portNames, at.field("name"), port.Name)
		}
	}
	for kind := Startup; kind <= Liveness; kind++ {
		if a.Probe(kind) != nil {
			v.checkProbe(a, kind)
		}
	}
	for kind := PreStart; kind <= PostStop; kind++ {
		if hook := a.Hook(kind); hook != nil {
			at := a.at.field("lifecycle").field(kind.String())
			v.checkOneOf(at, "exec", "httpGet", "sleep")
			if seconds := at.field("sleep").field("seconds"); hook.Sleep != nil && !seconds.written() {
				v.errorf(seconds, "is required")
			}
			v.checkExec(a, at.field("exec"), hook.Exec)
			v.checkHTTPGet(a, at.field("httpGet"), hook.HTTPGet)
		}
	}
}

func (v *validator) checkProbe(a *App, kind ProbeKind) {
	probe, at := a.Probe(kind), a.at.field(kind.String()+"Probe")
	if a.Role == Init {
		v.errorf(at, "an init app runs to its end and has no probes; use `role: sidecar` for one that keeps running")
		return
	}
	v.checkOneOf(at, "exec", "httpGet", "tcpSocket", "grpc")
	v.checkExec(a, at.field("exec"), probe.Exec)
	v.checkHTTPGet(a, at.field("httpGet"), probe.HTTPGet)
	if probe.TCPSocket != nil {
		v.checkAddress(a, at.field("tcpSocket"), probe.TCPSocket.Host, probe.TCPSocket.Port)
	}
	if probe.GRPC != nil {
		v.checkAddress(a, at.field("grpc"), "", probe.GRPC.Port)
	}
	check := func(field string, value float64) {
		switch at := at.field(field); {
		case !at.written() || v.silenced(at):
		case value == 0:
			v.warnf(at, "0 means the default, as in Kubernetes; leave it out or write a value")
		case value < 0.001:
			v.errorf(at, "must be at least 0.001")
		}
	}
	check("periodSeconds", float64(probe.PeriodSeconds))
	check("timeoutSeconds", float64(probe.TimeoutSeconds))
	check("successThreshold", float64(probe.SuccessThreshold))
	check("failureThreshold", float64(probe.FailureThreshold))
	if kind != Readiness && probe.SuccessThreshold > 1 {
		v.errorf(at.field("successThreshold"), "must be 1 for a %s probe", kind)
	}
	if kind == Readiness && probe.TerminationGracePeriodSeconds != nil {
		v.errorf(
			at.field("terminationGracePeriodSeconds"),
			"has no meaning here: a readiness probe never stops the app",
		)
	}
}

func (v *validator) checkExec(a *App, at place, exec *ExecAction) {
	if exec == nil {
		return
	}
	if len(exec.Command) == 0 {
		v.errorf(at.field("command"), `is required, as a list such as ["test", "-e", "/ready"]`)
	} else if exec.Command[0] == "" {
		v.errorf(at.field("command").index(0), "is empty; the first word names the program")
	}
	v.checkExecSize(at.field("command"), a.Expand(exec.Command))
}

func (v *validator) checkHTTPGet(a *App, at place, get *HTTPGetAction) {
	if get == nil {
		return
	}
	v.checkAddress(a, at, get.Host, get.Port)
	if _, err := url.ParseRequestURI(
		"/" + get.Path,
	); err != nil || strings.HasPrefix(get.Path, "http://") ||
		strings.HasPrefix(get.Path, "https://") {
		v.errorf(at.field("path"), "%q is not a path such as /healthz", get.Path)
	}
	for i, header := range get.HTTPHeaders {
		at := at.field("httpHeaders").index(i)
		if header.Name == "" || strings.ContainsFunc(header.Name, isNotHTTPToken) {
			v.errorf(at.field("name"), "%q is not a header name such as X-Probe", header.Name)
		}
		if strings.ContainsFunc(string(header.Value), func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			v.errorf(at.field("value"), "must be one line, with no control characters")
		}
	}
}

func isNotHTTPToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

// checkAddress keeps PID 1, which makes these connections, to the pod's own addresses.
func (v *validator) checkAddress(a *App, at place, host string, port PortRef) {
	if ip, err := netip.ParseAddr(host); host != "" && host != "localhost" && (err != nil || !ip.IsLoopback()) {
		v.errorf(at.field("host"), "%q is outside the pod; use a loopback address, or an `exec` handler", host)
	}
	var names []string
	inDoubt := v.doubtful(a.at, "ports")
	for i, declared := range a.Ports {
		inDoubt = inDoubt || v.doubtful(a.at.field("ports").index(i), "name")
		if declared.Name != "" {
			names = append(names, declared.Name)
		}
	}
	switch number, err := strconv.Atoi(string(port)); {
	case port == "":
		v.errorf(at.field("port"), "is required")
	case err == nil:
		if number < 1 || number > maxPort || strconv.Itoa(number) != string(port) {
			v.errorf(at.field("port"), "must be a plain number from 1 to %d, or a port's name", maxPort)
		}
	case !slices.Contains(names, string(port)) && !inDoubt:
		advice := cmp.Or(didYouMean(string(port), names), "; declare it there, or write the number")
		v.errorf(at.field("port"), "the app's `ports` has no port named %q%s", port, advice)
	}
}

func (v *validator) checkHostPort(at place, port Port) {
	switch host := at.field("hostPort"); {
	case port.HostPort == 0:
	case port.HostPort+max(port.Count, 1)-1 > maxPort:
		v.errorf(host, "must be from 1 to %d, as must the end of its range", maxPort)
	case v.pod.HostNetwork && port.HostPort != port.ContainerPort && port.ContainerPort > 0:
		v.errorf(host, "must equal containerPort on the host's network, where nothing is forwarded")
	case !v.pod.HostNetwork && port.Protocol == "SCTP":
		v.errorf(host, "needs the protocol TCP or UDP")
	}
	switch address, err := netip.ParseAddr(port.HostIP); {
	case port.HostIP == "":
	case err != nil || address.Zone() != "":
		v.errorf(at.field("hostIP"), "%q is not an IP address", port.HostIP)
	case v.pod.HostNetwork && !address.IsUnspecified():
		v.errorf(at.field("hostIP"), "cannot be enforced on the host's network; have the app bind that address")
	}
}
