package plan

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"podinit/manifest"
)

// DescribeApplication lists what an application puts in its namespace. Describe tells of each of its pods.
func DescribeApplication(app *manifest.Application) string {
	var out strings.Builder
	p := page{tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
	p.section("namespace " + app.Namespace)
	var members, objects []string
	for _, stage := range manifest.InDependencyOrder(app.Workloads) {
		for _, w := range stage {
			members = append(members, w.String())
		}
	}
	for _, pod := range app.Pods {
		members = append(members, "pod/"+pod.Name)
	}
	p.row("runs", members...)
	for _, w := range app.Workloads {
		for _, d := range w.DependsOn {
			p.row(w.String(), fmt.Sprintf("waits until %s is %s", d.Name, d.Condition), when(!d.Required, "if it can"))
		}
	}
	for _, service := range app.Services {
		p.row(printable(service.String()), describeService(app, service)...)
	}
	for _, o := range app.Objects {
		if o.Kind != "Service" {
			objects = append(objects, printable(o.String()))
		}
	}
	p.row("stores", objects...)
	p.row("not started", app.Inactive...)
	p.row("ignores", when(app.Ignored != nil, printable(strings.Join(app.Ignored, ", "))))
	_ = p.Flush()
	return strings.TrimPrefix(out.String(), "\n")
}

func describeService(app *manifest.Application, service *manifest.Service) (parts []string) {
	if service.Type == manifest.ExternalName {
		return []string{"another name for " + printable(service.ExternalName)}
	}
	parts = append(parts, when(service.Headless, "headless"))
	for _, port := range service.Ports {
		parts = append(parts, printable(strconv.Itoa(port.Port)+" -> "+string(port.TargetPort)))
	}
	var selected []string
	for _, w := range app.Workloads {
		if service.Selects(w.Sample().Labels) {
			selected = append(selected, w.String())
		}
	}
	for _, pod := range app.Pods {
		if service.Selects(pod.Labels) {
			selected = append(selected, "pod/"+pod.Name)
		}
	}
	return append(parts, labelled("selects", strings.Join(selected, " and ")))
}
