package manifest

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"podinit/internal/document"
)

// MaxPort is the highest port number.
const MaxPort = 65535

// checkLifecycle checks an app's ports, probes and hooks.
func (v *validator) checkLifecycle(a *App) {
	portNames := map[string]document.Place{}
	for i, port := range a.Ports {
		at := a.at.Field("ports").Index(i)
		if !at.Field("containerPort").Written() {
			v.Errorf(at.Field("containerPort"), "is required")
		} else if port.ContainerPort < 1 || port.ContainerPort > MaxPort {
			v.Errorf(at.Field("containerPort"), "must be from 1 to %d", MaxPort)
		}
		badRange := port.Count < 1 || port.ContainerPort+port.Count-1 > MaxPort
		if count := at.Field("count"); count.Written() && badRange && port.ContainerPort <= MaxPort {
			v.Errorf(count, "must be at least 1, and the range must end by port %d", MaxPort)
		}
		v.checkHostPort(at, port)
		if port.SocketActivated && port.Protocol == "SCTP" {
			v.Errorf(at.Field("socketActivated"), "needs the protocol TCP or UDP")
		}
		if _, err := strconv.Atoi(port.Name); err == nil {
			v.Errorf(at.Field("name"), "a port's name needs a letter")
		} else if port.Name != "" {
			v.claimName(portNames, at.Field("name"), port.Name)
		}
	}
	for kind := Startup; kind <= Liveness; kind++ {
		if a.Probe(kind) != nil {
			v.checkProbe(a, kind)
		}
	}
	for kind := PreStart; kind <= PostStop; kind++ {
		if hook := a.Hook(kind); hook != nil {
			at := a.at.Field("lifecycle").Field(kind.String())
			v.OneOf(at, "exec", "httpGet", "sleep")
			if seconds := at.Field("sleep").Field("seconds"); hook.Sleep != nil && !seconds.Written() {
				v.Errorf(seconds, "is required")
			}
			v.checkExec(a, at.Field("exec"), hook.Exec)
			v.checkHTTPGet(a, at.Field("httpGet"), hook.HTTPGet)
		}
	}
}

// checkProbe checks one probe's handler and timing.
func (v *validator) checkProbe(a *App, kind ProbeKind) {
	probe, at := a.Probe(kind), a.at.Field(kind.String()+"Probe")
	if a.Role == Init {
		v.Errorf(at, "an init app runs to its end and has no probes; use `role: sidecar` for one that keeps running")
		return
	}
	v.OneOf(at, "exec", "httpGet", "tcpSocket", "grpc")
	v.checkExec(a, at.Field("exec"), probe.Exec)
	v.checkHTTPGet(a, at.Field("httpGet"), probe.HTTPGet)
	if probe.TCPSocket != nil {
		v.checkAddress(a, at.Field("tcpSocket"), probe.TCPSocket.Host, probe.TCPSocket.Port)
	}
	if probe.GRPC != nil {
		v.checkAddress(a, at.Field("grpc"), "", probe.GRPC.Port)
	}
	check := func(field string, value float64) {
		switch at := at.Field(field); {
		case !at.Written() || v.Silenced(at):
		case value == 0:
			v.Warnf(at, "0 means the default, as in Kubernetes; leave it out or write a value")
		case value < 0.001:
			v.Errorf(at, "must be at least 0.001")
		}
	}
	check("periodSeconds", float64(probe.PeriodSeconds))
	check("timeoutSeconds", float64(probe.TimeoutSeconds))
	check("successThreshold", float64(probe.SuccessThreshold))
	check("failureThreshold", float64(probe.FailureThreshold))
	check("startIntervalSeconds", float64(probe.StartIntervalSeconds))
	if kind != Readiness && probe.StartPeriodSeconds > 0 {
		v.Errorf(at.Field("startPeriodSeconds"), "is only for a readiness probe; use `initialDelaySeconds`")
	}
	if probe.StartIntervalSeconds > 0 && probe.StartPeriodSeconds == 0 && !v.Doubtful(at, "startPeriodSeconds") {
		v.Errorf(at.Field("startIntervalSeconds"), "has no meaning without `startPeriodSeconds`")
	}
	if kind != Readiness && probe.SuccessThreshold > 1 {
		v.Errorf(at.Field("successThreshold"), "must be 1 for a %s probe", kind)
	}
	if kind == Readiness && probe.TerminationGracePeriodSeconds != nil {
		v.Errorf(at.Field("terminationGracePeriodSeconds"),
			"has no meaning here: a readiness probe never stops the app")
	}
}

func (v *validator) checkExec(a *App, at document.Place, exec *ExecAction) {
	if exec == nil {
		return
	}
	if len(exec.Command) == 0 {
		v.Errorf(at.Field("command"), `is required, as a list such as ["test", "-e", "/ready"]`)
	} else if exec.Command[0] == "" {
		v.Errorf(at.Field("command").Index(0), "is empty; the first word names the program")
	}
	v.checkExecSize(at.Field("command"), a.Expand(exec.Command))
}

func (v *validator) checkHTTPGet(a *App, at document.Place, get *HTTPGetAction) {
	if get == nil {
		return
	}
	v.checkAddress(a, at, get.Host, get.Port)
	_, err := url.ParseRequestURI("/" + get.Path)
	if err != nil || strings.HasPrefix(get.Path, "http://") || strings.HasPrefix(get.Path, "https://") {
		v.Errorf(at.Field("path"), "%q is not a path such as /healthz", get.Path)
	}
	v.checkHeaders(at, get.HTTPHeaders)
}

func (v *validator) checkHeaders(at document.Place, headers []HTTPHeader) {
	for i, header := range headers {
		at := at.Field("httpHeaders").Index(i)
		if header.Name == "" || strings.ContainsFunc(header.Name, isNotHTTPToken) {
			v.Errorf(at.Field("name"), "%q is not a header name such as X-Probe", header.Name)
		}
		if strings.ContainsFunc(string(header.Value), func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			v.Errorf(at.Field("value"), "must be one line, with no control characters")
		}
	}
}

func isNotHTTPToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

// checkAddress keeps PID 1, which makes these connections, to the pod's own addresses.
func (v *validator) checkAddress(a *App, at document.Place, host string, port PortRef) {
	if ip, err := netip.ParseAddr(host); host != "" && host != "localhost" && (err != nil || !ip.IsLoopback()) {
		v.Errorf(at.Field("host"), "%q is outside the pod; use a loopback address, or an `exec` handler", host)
	}
	var names []string
	inDoubt := v.Doubtful(a.at, "ports")
	for i, declared := range a.Ports {
		inDoubt = inDoubt || v.Doubtful(a.at.Field("ports").Index(i), "name")
		if declared.Name != "" {
			names = append(names, declared.Name)
		}
	}
	switch number, err := strconv.Atoi(string(port)); {
	case port == "":
		v.Errorf(at.Field("port"), "is required")
	case err == nil:
		if number < 1 || number > MaxPort || strconv.Itoa(number) != string(port) {
			v.Errorf(at.Field("port"), "must be a plain number from 1 to %d, or a port's name", MaxPort)
		}
	case !slices.Contains(names, string(port)) && !inDoubt:
		advice := cmp.Or(document.DidYouMean(string(port), names), "; declare it there, or write the number")
		v.Errorf(at.Field("port"), "the app's `ports` has no port named %q%s", port, advice)
	}
}

func (v *validator) checkHostPort(at document.Place, port Port) {
	switch host := at.Field("hostPort"); {
	case port.HostPort == 0:
	case port.HostPort+max(port.Count, 1)-1 > MaxPort:
		v.Errorf(host, "must be from 1 to %d, as must the end of its range", MaxPort)
	case v.pod.HostNetwork && port.HostPort != port.ContainerPort && port.ContainerPort > 0:
		v.Errorf(host, "must equal containerPort on the host's network, where nothing is forwarded")
	case !v.pod.HostNetwork && port.Protocol == "SCTP":
		v.Errorf(host, "needs the protocol TCP or UDP")
	}
	switch address, err := netip.ParseAddr(port.HostIP); {
	case port.HostIP == "":
	case err != nil || address.Zone() != "":
		v.Errorf(at.Field("hostIP"), "%q is not an IP address", port.HostIP)
	case v.pod.HostNetwork && !address.IsUnspecified():
		v.Errorf(at.Field("hostIP"), "cannot be enforced on the host's network; have the app bind that address")
	}
}
