package controller

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/api"
	"podinit/manifest"
)

func describePort(port manifest.Published) api.PublishedPort {
	number, _ := strconv.Atoi(string(port.Target))
	return api.PublishedPort{
		BindAddress:   cmp.Or(port.HostIP, api.EveryAddress),
		HostPort:      port.HostPort,
		ContainerPort: cmp.Or(number, port.Number),
		Protocol:      string(port.Protocol),
	}
}

// portsAnnotation carries the published ports in a workload's JSON, whose status has only Kubernetes' own fields.
const portsAnnotation = "podinit/ports"

// describePorts puts the published ports in an annotation. It follows the kind's describe, which may add
// one.
func (r *Report) describePorts() {
	if len(r.Ports) == 0 {
		return
	}
	annotations := map[string]string{}
	maps.Copy(annotations, r.Metadata.Annotations)
	annotations[portsAnnotation] = strings.Join(r.Ports, ", ")
	r.Metadata.Annotations = annotations
}

// servesDNS reports whether a published port leads to port 53 of the workload's pods, which must then be left free.
func (d *desired) servesDNS() bool {
	const dnsPort = 53
	return slices.ContainsFunc(d.Ports(), func(port manifest.Published) bool {
		return describePort(port).ContainerPort == dnsPort
	})
}
