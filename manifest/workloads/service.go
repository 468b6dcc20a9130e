package workloads

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
)

const (
	// These are Kubernetes' default and its bound, in seconds.
	defaultAffinity = 3 * 60 * 60
	maxAffinity     = 24 * 60 * 60
)

// ReadService compiles a Service for its namespace's network. It returns nil if it has reported an error.
func ReadService(f *document.Findings, o *kubernetes.Object, lenient bool) *manifest.Service {
	s, at := filterCopy(o, lenient)
	defer f.Add(s.Findings)
	s.Walk(at, "Service")
	service := &manifest.Service{Namespace: cmp.Or(o.Namespace, manifest.DefaultNamespace), Type: manifest.ClusterIP}
	name, spec := at.Field("metadata").Field("name"), at.Field("spec")
	s.Decode(name, &service.Name)
	if service.Name != "" && !manifest.IsName(service.Name) {
		s.Errorf(name, "%q is not a valid name for a Service: use at most %d lower-case letters, digits and inner hyphens",
			service.Name, manifest.MaxNameLength)
	}
	s.Decode(spec.Field("type"), &service.Type)
	s.Decode(spec.Field("publishNotReadyAddresses"), &service.PublishNotReadyAddresses)
	service.Selector = s.TextMap(spec.Field("selector"))
	service.Headless = spec.Field("clusterIP").Text() == "None" || spec.Field("clusterIPs").Index(0).Text() == "None"
	service.Ports = readServicePorts(s, spec.Field("ports"), service.Type)
	service.AffinitySeconds = readAffinity(s, spec)
	checkServiceType(s, spec, service)
	checkDistinctPorts(s, spec.Field("ports"), service.Ports)
	if len(s.Errors) > 0 {
		return nil
	}
	return service
}

// filterCopy returns a filter and a copy of an object for it, since the filter edits the tree and others read it too.
func filterCopy(o *kubernetes.Object, lenient bool) (*format.Filter, document.Place) {
	at := o.At
	at.Node = at.Node.Clone()
	findings := &document.Findings{File: o.At.File()}
	return kubernetes.NewFilter(findings, slices.Concat(kubernetes.Fields(), Fields()), lenient), at
}

// checkServiceType checks what depends on the Service's type, and reads an ExternalName's.
func checkServiceType(s *format.Filter, spec document.Place, service *manifest.Service) {
	if service.Type == manifest.ExternalName {
		at := spec.Field("externalName")
		s.Decode(at, &service.ExternalName)
		if !manifest.IsDomainName(strings.TrimSuffix(service.ExternalName, ".")) {
			s.Errorf(at, "must be a host's name in lower case, such as db.example.com")
		}
		return
	}
	if service.Headless && service.Type != manifest.ClusterIP {
		s.Errorf(spec.Field("clusterIP"), "cannot be None with `type: %s`", service.Type)
	}
	if len(service.Ports) == 0 && !service.Headless {
		s.Errorf(spec.Field("ports"), "is required")
	}
	if len(service.Selector) == 0 && len(s.Errors) == 0 {
		s.Warnf(spec, "has no `selector`, so the Service leads to no pod; for a host outside, use `type: ExternalName`")
	}
}

// readServicePorts fills in each port's protocol and target.
func readServicePorts(s *format.Filter, list document.Place, kind manifest.ServiceType) (ports []manifest.ServicePort) {
	for _, port := range list.Items() {
		// The API server gives the value of `port` to a target of 0, which is how Go clients write none.
		if port.Field("targetPort").Text() == "0" {
			port.Node.Remove("targetPort")
		}
	}
	s.Decode(list, &ports)
	for i := range ports {
		port, at := &ports[i], list.Index(i)
		port.Protocol = cmp.Or(port.Protocol, "TCP")
		port.TargetPort = cmp.Or(port.TargetPort, manifest.PortRef(strconv.Itoa(port.Port)))
		switch {
		case s.HasErrorsWithin(at):
		case port.Port < 1 || port.Port > manifest.MaxPort:
			s.Errorf(at.Field("port"), "must be from 1 to %d", manifest.MaxPort)
		case port.NodePort > manifest.MaxPort:
			s.Errorf(at.Field("nodePort"), "must be from 1 to %d", manifest.MaxPort)
		case port.NodePort != 0 && kind == manifest.ClusterIP:
			s.Errorf(at.Field("nodePort"), "needs `type: NodePort` or LoadBalancer")
		}
	}
	return ports
}

func checkDistinctPorts(s *format.Filter, list document.Place, ports []manifest.ServicePort) {
	for i, port := range ports {
		at := list.Index(i)
		sameNumber := func(other manifest.ServicePort) bool {
			return other.Port == port.Port && other.Protocol == port.Protocol
		}
		sameName := func(other manifest.ServicePort) bool { return other.Name == port.Name }
		switch {
		case s.HasErrorsWithin(at):
		case port.TargetPort.Among(nil, port.Protocol) > manifest.MaxPort:
			s.Errorf(at.Field("targetPort"), "must be a port's name, or from 1 to %d", manifest.MaxPort)
		case port.Name != "" && !manifest.IsName(port.Name):
			s.Errorf(at.Field("name"), "%q is not a valid name: use lower-case letters, digits and inner hyphens", port.Name)
		case slices.ContainsFunc(ports[:i], sameNumber):
			s.Errorf(at.Field("port"), "%d/%s is given twice", port.Port, port.Protocol)
		case port.Name != "" && slices.ContainsFunc(ports[:i], sameName):
			s.Errorf(at.Field("name"), "another port is called %q", port.Name)
		}
	}
}

type sessionAffinity string

func (sessionAffinity) Choices() []string { return []string{"None", "ClientIP"} }

// readAffinity returns for how many seconds a client keeps its pod, or 0.
func readAffinity(s *format.Filter, spec document.Place) int {
	var affinity sessionAffinity
	s.Decode(spec.Field("sessionAffinity"), &affinity)
	if affinity != "ClientIP" {
		return 0
	}
	seconds := defaultAffinity
	at := spec.Field("sessionAffinityConfig").Field("clientIP").Field("timeoutSeconds")
	s.Decode(at, &seconds)
	if seconds < 1 || seconds > maxAffinity {
		s.Errorf(at, "must be from 1 to %d", maxAffinity)
	}
	return seconds
}
