package policy

import (
	"strconv"
	"strings"

	"podinit/internal/printable"
	"podinit/manifest"
)

// Headline is the pod's present state in one line: how many apps are ready, what the first
// few of the others are doing, and how often apps have restarted.
func (p *Pod) Headline() string {
	const mostNamed = 3
	switch p.mode {
	case held:
		return printable.Line(p.verdict()) + "; it is held"
	case finished:
		return printable.Line(p.verdict())
	case stopping, restartingAll:
		return printable.Line(strings.TrimPrefix(p.condition(false), "is "))
	default:
	}
	var unwell []string
	ready, all := 0, 0
	for _, a := range p.apps {
		state, well := a.condition()
		if !well && len(unwell) < mostNamed {
			unwell = append(unwell, a.name()+": "+state)
		}
		if a.run.ready {
			ready++
		}
		if a.run.ready || !well && a.spec.Role != manifest.Init {
			all++
		}
	}
	line := strconv.Itoa(ready) + " of " + plural(all, "app") + " ready"
	if p.budget.total > 0 {
		line += ", " + plural(p.budget.total, "restart")
	}
	return printable.Line(join("; ", line, strings.Join(unwell, "; ")))
}
