package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
)

// Published is a port of the host that is balanced over a workload's ready pods.
type Published struct {
	HostIP   string   `json:"hostIP,omitempty"`
	HostPort int      `json:"hostPort"`
	Protocol Protocol `json:"protocol"`
	Target   PortRef  `json:"target"`
	// Number is what a Target that is a name stands for in the latest template.
	Number int `json:"number,omitempty"`
	// Selector, if set, leaves out the pods that lack these labels.
	Selector map[string]string `json:"selector,omitempty"`
}

// Address is as in "127.0.0.1:8080/tcp", or for every address "8080/tcp".
func (p Published) Address() string {
	host := p.HostIP
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return strings.TrimPrefix(host+":"+strconv.Itoa(p.HostPort), ":") + "/" + strings.ToLower(string(p.Protocol))
}

// In gives the pod's port, or 0 if the pod is not selected or has none of that name.
func (p Published) In(pod *Pod) int {
	target := p.Target
	for _, app := range pod.Apps {
		target.resolve(app)
	}
	if number, err := strconv.Atoi(string(target)); err == nil && hasLabels(pod.Labels, p.Selector) {
		return number
	}
	return 0
}

type servicePort struct {
	Port       int      `json:"port"`
	TargetPort PortRef  `json:"targetPort"`
	NodePort   int      `json:"nodePort"`
	Protocol   Protocol `json:"protocol"`
}

type serviceType string

func (serviceType) choices() []string {
	return []string{"ClusterIP", "NodePort", "LoadBalancer", "ExternalName"}
}

// readPorts takes the host ports from the pod, as its replicas could not all bind
// them, and adds those of the Services that select it.
func (r *workloadReader) readPorts(pod *Pod) {
	if pod.HostNetwork {
		return
	}
	for _, app := range pod.Apps {
		for i := range app.Ports {
			port := &app.Ports[i]
			for n := 0; port.HostPort != 0 && n < min(max(port.Count, 1), maxPort); n++ {
				r.w.Ports = append(r.w.Ports, Published{
					HostIP:   port.HostIP,
					HostPort: port.HostPort + n,
					Protocol: port.Protocol,
					Target:   PortRef(strconv.Itoa(port.ContainerPort + n)),
				})
			}
			port.HostPort, port.HostIP = 0, ""
		}
	}
	for _, o := range r.pods.others {
		if o.kind == "Service" && o.apiVersion == "v1" &&
			(o.namespace == "" || r.self.namespace == "" || o.namespace == r.self.namespace) {
			r.readService(o, pod)
		}
	}
}

func (r *workloadReader) readService(o *object, pod *Pod) {
	// A copy, since the screen edits the tree and another workload may use the Service.
	at := o.at
	at.Node = at.Node.Clone()
	s, spec := newScreen(&document.Findings{File: o.at.File}, r.sections, r.lenient), at.Field("spec")
	defer r.Add(s.Findings)
	selector := s.textMap(spec.Field("selector"))
	if len(selector) == 0 || spec.Field("clusterIP").Text() == "None" || spec.Field("type").Text() == "ExternalName" {
		return
	}
	if !hasLabels(pod.Labels, selector) {
		if len(workloads(r.all, "")) == 1 {
			s.Warnf(
				spec.Field("selector"),
				"does not match the labels of %s's pods, so %s publishes nothing",
				r.self,
				o,
			)
		}
		return
	}
	r.pods.used[o] = true
	s.walk(at, o.kind)
	for _, path := range s.irrelevant {
		r.irrelevant = append(r.irrelevant, o.String()+" "+path)
	}
	kind, ports := serviceType("ClusterIP"), []servicePort{}
	s.Decode(spec.Field("type"), &kind)
	s.Decode(spec.Field("ports"), &ports)
	if len(ports) == 0 {
		s.Errorf(spec.Field("ports"), "is required")
	}
	for i, port := range ports {
		r.publish(s, spec.Field("ports").Index(i), kind, port, selector, pod)
	}
}

// publish keeps to the host what a cluster would keep to itself.
func (r *workloadReader) publish(
	s *screen,
	at document.Place,
	kind serviceType,
	port servicePort,
	selector map[string]string,
	pod *Pod,
) {
	p := Published{
		HostPort: port.Port,
		Protocol: cmp.Or(port.Protocol, "TCP"),
		Target:   cmp.Or(port.TargetPort, PortRef(strconv.Itoa(port.Port))),
		Selector: selector,
	}
	switch {
	case s.HasErrorsWithin(at):
	case port.Port < 1 || port.Port > maxPort:
		s.Errorf(at.Field("port"), "must be from 1 to %d", maxPort)
	case port.NodePort > maxPort:
		s.Errorf(at.Field("nodePort"), "must be from 1 to %d", maxPort)
	case port.NodePort != 0 && kind == "ClusterIP":
		s.Errorf(at.Field("nodePort"), "needs `type: NodePort` or LoadBalancer")
	case p.Protocol == "SCTP":
		s.Errorf(at.Field("protocol"), "only TCP and UDP can be published")
	case p.In(pod) < 1 || p.In(pod) > maxPort:
		s.Errorf(at.Field("targetPort"), "no container has a port named %q", p.Target)
	default:
		numbers := []int{port.Port, port.NodePort}
		p.Number = p.In(pod)
		if kind == "ClusterIP" {
			p.HostIP = "127.0.0.1"
		} else if kind == "NodePort" && port.NodePort != 0 {
			numbers = numbers[1:]
		}
		for _, p.HostPort = range slices.Compact(numbers) {
			switch i := slices.IndexFunc(r.w.Ports, func(other Published) bool { return other.HostPort == p.HostPort && other.Protocol == p.Protocol }); {
			case p.HostPort == 0:
			case i < 0:
				r.w.Ports = append(r.w.Ports, p)
			case r.w.Ports[i].In(pod) != p.In(pod):
				s.Warnf(
					at.Field("port"),
					"is not published, as host port %d already leads to port %s of the pods; give it another with -p",
					p.HostPort,
					r.w.Ports[i].Target,
				)
			case p.HostIP == "":
				r.w.Ports[i].HostIP = ""
			}
		}
	}
}
