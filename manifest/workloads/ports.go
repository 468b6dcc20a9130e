package workloads

import (
	"cmp"
	"slices"
	"strconv"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
)

// A servicePort is one of a Service's `ports`.
type servicePort struct {
	Port       int               `json:"port"`
	TargetPort manifest.PortRef  `json:"targetPort"`
	NodePort   int               `json:"nodePort"`
	Protocol   manifest.Protocol `json:"protocol"`
}

// A serviceType says on which addresses a Service is published.
type serviceType string

func (serviceType) Choices() []string {
	return []string{"ClusterIP", "NodePort", "LoadBalancer", "ExternalName"}
}

// readPorts takes the host ports from the pod, as its replicas could not all bind
// them, and adds those of the Services that select it.
func (r *reader) readPorts(pod *manifest.Pod) {
	if pod.HostNetwork {
		return
	}
	for _, app := range pod.Apps {
		for i := range app.Ports {
			port := &app.Ports[i]
			for n := 0; port.HostPort != 0 && n < min(max(port.Count, 1), manifest.MaxPort); n++ {
				r.w.Ports = append(r.w.Ports, manifest.Published{
					HostIP:   port.HostIP,
					HostPort: port.HostPort + n,
					Protocol: port.Protocol,
					Target:   manifest.PortRef(strconv.Itoa(port.ContainerPort + n)),
				})
			}
			port.HostPort, port.HostIP = 0, ""
		}
	}
	for _, o := range r.pods.Others {
		if o.Kind == "Service" && o.APIVersion == "v1" &&
			(o.Namespace == "" || r.self.Namespace == "" || o.Namespace == r.self.Namespace) {
			r.readService(o, pod)
		}
	}
}

// readService publishes the ports of a Service, if it selects the pod.
func (r *reader) readService(o *kubernetes.Object, pod *manifest.Pod) {
	// A copy, since the filter edits the tree and another workload may use the Service.
	at := o.At
	at.Node = at.Node.Clone()
	s, spec := kubernetes.NewFilter(&document.Findings{File: o.At.File()}, r.Table, r.Lenient), at.Field("spec")
	defer r.Add(s.Findings)
	selector := s.TextMap(spec.Field("selector"))
	if len(selector) == 0 || spec.Field("clusterIP").Text() == "None" || spec.Field("type").Text() == "ExternalName" {
		return
	}
	if ordinal := r.selectedOrdinal(selector); ordinal >= 0 {
		pod = AsOrdinal(pod, r.w.Name, ordinal)
	}
	if !manifest.HasLabels(pod.Labels, selector) {
		if len(kubernetes.Workloads(r.all, "")) == 1 {
			s.Warnf(spec.Field("selector"), "does not match the labels of %s's pods, so %s publishes nothing", r.self,
				o)
		}
		return
	}
	r.pods.Used[o] = true
	s.Walk(at, o.Kind)
	for _, path := range s.Irrelevant {
		r.Irrelevant = append(r.Irrelevant, o.String()+" "+path)
	}
	kind, ports := serviceType("ClusterIP"), []servicePort{}
	for _, port := range spec.Field("ports").Items() {
		// The API server gives the value of `port` to a target of 0, which is how Go clients write none.
		if port.Field("targetPort").Text() == "0" {
			port.Node.Remove("targetPort")
		}
	}
	s.Decode(spec.Field("type"), &kind)
	s.Decode(spec.Field("ports"), &ports)
	if len(ports) == 0 {
		s.Errorf(spec.Field("ports"), "is required")
	}
	for i, port := range ports {
		r.publish(s, spec.Field("ports").Index(i), kind, port, selector, pod)
	}
}

// publish adds one port of a Service to the workload. It keeps to the host what a cluster would keep to itself.
func (r *reader) publish(
	s *format.Filter,
	at document.Place,
	kind serviceType,
	port servicePort,
	selector map[string]string,
	pod *manifest.Pod,
) {
	p := manifest.Published{
		HostPort: port.Port,
		Protocol: cmp.Or(port.Protocol, "TCP"),
		Target:   cmp.Or(port.TargetPort, manifest.PortRef(strconv.Itoa(port.Port))),
		Selector: selector,
	}
	switch {
	case s.HasErrorsWithin(at):
	case port.Port < 1 || port.Port > manifest.MaxPort:
		s.Errorf(at.Field("port"), "must be from 1 to %d", manifest.MaxPort)
	case port.NodePort > manifest.MaxPort:
		s.Errorf(at.Field("nodePort"), "must be from 1 to %d", manifest.MaxPort)
	case port.NodePort != 0 && kind == "ClusterIP":
		s.Errorf(at.Field("nodePort"), "needs `type: NodePort` or LoadBalancer")
	case p.Protocol == "SCTP":
		s.Refuse(at.Field("protocol"), "only TCP and UDP can be published", false)
	case p.In(pod) < 1 || p.In(pod) > manifest.MaxPort:
		// On a cluster such a port has no endpoints, and the Service's others work.
		s.Warnf(at.Field("targetPort"), "no container has a port named %q, so port %d is not published",
			p.Target, port.Port)
	default:
		numbers := []int{port.Port, port.NodePort}
		p.Number = p.In(pod)
		if kind == "ClusterIP" {
			p.HostIP = "127.0.0.1"
		} else if kind == "NodePort" && port.NodePort != 0 {
			numbers = numbers[1:]
		}
		for _, p.HostPort = range slices.Compact(numbers) {
			switch i := slices.IndexFunc(r.w.Ports, func(other manifest.Published) bool {
				return other.HostPort == p.HostPort && other.Protocol == p.Protocol
			}); {
			case p.HostPort == 0:
			case i < 0:
				r.w.Ports = append(r.w.Ports, p)
			case r.w.Ports[i].In(pod) != p.In(pod),
				r.selectedOrdinal(r.w.Ports[i].Selector) != r.selectedOrdinal(selector):
				s.Warnf(at.Field("port"),
					"is not published, as host port %d already leads to port %s of the pods; give it another with -p",
					p.HostPort, r.w.Ports[i].Target)
			case p.HostIP == "":
				r.w.Ports[i].HostIP = ""
			}
		}
	}
}
