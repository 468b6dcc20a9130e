package controller

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"podinit/internal/api"
	"podinit/manifest"
)

func describePort(port manifest.Published) api.PublishedPort {
	number, _ := strconv.Atoi(string(port.Target))
	return api.PublishedPort{
		HostIP:        cmp.Or(port.HostIP, api.EveryAddress),
		HostPort:      port.HostPort,
		ContainerPort: cmp.Or(number, port.Number),
		Protocol:      string(port.Protocol),
	}
}

// describePorts adds `ports` to the status that the workload's kind has written, as a pod's status has it.
func (c *controller) describePorts(r *Report) {
	var ports []api.PublishedPort
	for _, port := range c.desired.Ports() {
		ports = append(ports, describePort(port))
	}
	if service, ok := c.kind.(*knative); ok && ports == nil && len(service.doors) > 0 {
		chosen := service.doors[0].Address()
		ports = append(ports, api.PublishedPort{
			HostIP:        chosen.Addr().String(),
			HostPort:      int(chosen.Port()),
			ContainerPort: c.desired.Workload.Knative.Port,
			Protocol:      "TCP",
		})
	}
	fields, isObject := bytes.CutSuffix(r.Status, []byte("}"))
	if ports == nil || !isObject {
		return
	}
	key := `,"ports":`
	if string(fields) == "{" {
		key = key[1:]
	}
	r.Status = slices.Concat(fields, []byte(key), asJSON(ports), []byte("}"))
}

// servesDNS reports whether a published port leads to port 53 of the workload's pods, which must then be left free.
func (d *desired) servesDNS() bool {
	const dnsPort = 53
	return slices.ContainsFunc(d.Ports(), func(port manifest.Published) bool {
		return describePort(port).ContainerPort == dnsPort
	})
}
