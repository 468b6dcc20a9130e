package workloads

import (
	"slices"
	"strconv"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
)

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
	s, at := filterCopy(o, r.Lenient)
	spec := at.Field("spec")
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
	service := &manifest.Service{Type: manifest.ClusterIP, Selector: selector}
	service.Name = at.Field("metadata").Field("name").Text()
	s.Decode(spec.Field("type"), &service.Type)
	service.Ports = readServicePorts(s, spec.Field("ports"), service.Type)
	if len(service.Ports) == 0 {
		s.Errorf(spec.Field("ports"), "is required")
	}
	s.Decode(spec.Field("publishNotReadyAddresses"), &service.PublishNotReadyAddresses)
	service.AffinitySeconds = readAffinity(s, spec)
	for i, port := range service.Ports {
		r.publish(s, spec.Field("ports").Index(i), service, port, pod)
	}
}

// publish adds one port of a Service to the workload.
func (r *reader) publish(
	s *format.Filter, at document.Place, service *manifest.Service, port manifest.ServicePort, pod *manifest.Pod,
) {
	if s.HasErrorsWithin(at) {
		return
	}
	if port.Protocol == "SCTP" {
		s.Refuse(at.Field("protocol"), "only TCP and UDP can be published", false)
		return
	}
	for _, p := range service.HostPorts(port) {
		p.Number = p.In(pod)
		if p.Number < 1 || p.Number > manifest.MaxPort {
			// On a cluster such a port has no endpoints, and the Service's others work.
			s.Warnf(at.Field("targetPort"), "no container has a port named %q, so port %d is not published",
				p.Target, port.Port)
			return
		}
		switch i := slices.IndexFunc(r.w.Ports, func(other manifest.Published) bool {
			return other.HostPort == p.HostPort && other.Protocol == p.Protocol
		}); {
		case i < 0:
			r.w.Ports = append(r.w.Ports, p)
		case r.w.Ports[i].In(pod) != p.Number,
			r.selectedOrdinal(r.w.Ports[i].Selector) != r.selectedOrdinal(service.Selector):
			s.Warnf(at.Field("port"),
				"is not published, as host port %d already leads to port %s of the pods; give it another with -p",
				p.HostPort, r.w.Ports[i].Target)
		case p.HostIP == "":
			r.w.Ports[i] = p
		}
	}
}
