// Package plan describes a loaded pod for a person to read.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"podinit/manifest"
	"podinit/policy"
)

// A page is sections of rows, whose second column is aligned within a section.
type page struct{ *tabwriter.Writer }

func (p page) section(title string) { _, _ = fmt.Fprintf(p, "\n%s\n", title) }

// row leaves out one with no parts.
func (p page) row(label string, parts ...string) {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	if len(parts) > 0 {
		_, _ = fmt.Fprintf(p, "  %s\t%s\n", label, strings.Join(parts, ", "))
	}
}

// Describe gives the tree, the start and stop order, and the settings in
// effect. It shows what it is given, so the pod should be Redacted. Of the images, which are keyed by App.Image and
// need not be all, it shows the health checks.
func Describe(pod *manifest.Pod, images map[string]*manifest.Image) string {
	var out strings.Builder
	p := page{tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
	order := pod.Order()
	if w := pod.Workload(); w != nil {
		p.workloadSettings(w)
	}
	p.podSettings(pod)
	p.section("tree")
	newTree(pod).draw(p, topLevel(pod, order), "")
	p.section("start order (the apps of one step do not wait for each other)")
	p.steps(pod, order.Follows)
	p.section("stop order")
	p.steps(pod, reversed(order.Follows))
	for _, app := range pod.Apps {
		p.appSettings(pod, app, images[app.Image])
	}
	if len(pod.Irrelevant) > 0 {
		p.section("irrelevant on one machine")
	}
	for _, field := range pod.Irrelevant {
		_, _ = fmt.Fprintf(p, "  %s\n", printable(field))
	}
	_ = p.Flush()
	return strings.TrimPrefix(out.String(), "\n")
}

// topLevel names what is in no group: init apps and sidecars first, as they start.
func topLevel(pod *manifest.Pod, order manifest.Order) []string {
	var names []string
	for _, app := range order.Prelude {
		names = append(names, pod.Apps[app].Name)
	}
	parents := pod.Parents()
	for _, app := range pod.Apps {
		if app.Role == manifest.Main && parents[app.Name] == nil {
			names = append(names, app.Name)
		}
	}
	for _, group := range pod.Groups {
		if parents[group.Name] == nil {
			names = append(names, group.Name)
		}
	}
	return names
}

type tree struct {
	apps   map[string]*manifest.App
	groups map[string]*manifest.Group
}

func newTree(pod *manifest.Pod) tree {
	t := tree{map[string]*manifest.App{}, map[string]*manifest.Group{}}
	for _, app := range pod.Apps {
		t.apps[app.Name] = app
	}
	for _, group := range pod.Groups {
		t.groups[group.Name] = group
	}
	return t
}

func (t tree) draw(p page, names []string, indent string) {
	for i, name := range names {
		branch, trunk := "├── ", "│   "
		if i == len(names)-1 {
			branch, trunk = "└── ", "    "
		}
		if app := t.apps[name]; app != nil {
			p.row(indent+branch+name, string(app.Role), restartsWhen(app), when(app.Significant, "significant"),
				labelled("after", strings.Join(app.After, " and ")))
			continue
		}
		g := t.groups[name]
		p.row(indent+branch+name, string(g.Strategy), policy.DescribeBudget(g.MaxRestarts, g.WithinSeconds),
			otpNames()[g.RestartPolicy], when(g.Significant, "significant"),
			when(g.AutoShutdown != manifest.NeverShutDown, "autoShutdown "+string(g.AutoShutdown)),
			when(g.Backoff != nil, "back-off "+backoff(g.Backoff)))
		t.draw(p, g.Members, indent+trunk)
	}
}

func otpNames() map[manifest.RestartPolicy]string {
	return map[manifest.RestartPolicy]string{
		manifest.Always:    "permanent",
		manifest.OnFailure: "transient",
		manifest.Never:     "temporary",
	}
}

func restartsWhen(app *manifest.App) string {
	switch success, failure := app.OnExit.Restarts(), app.OnFailure.Restarts(); {
	case success && failure:
		return "always restarts"
	case failure:
		return "restarts on failure"
	case success:
		return "restarts on success"
	case len(app.RestartPolicyRules) > 0:
		return "restarts by rule"
	default:
		return "runs once"
	}
}

// steps lists the apps by the longest chain of others that each waits for.
func (p page) steps(pod *manifest.Pod, waitsFor [][]int) {
	steps := make([]int, len(waitsFor))
	var stepOf func(app int) int
	stepOf = func(app int) int {
		if steps[app] == 0 {
			steps[app] = 1
			for _, earlier := range waitsFor[app] {
				steps[app] = max(steps[app], stepOf(earlier)+1)
			}
		}
		return steps[app]
	}
	names := make([][]string, len(pod.Apps)+1)
	for i, app := range pod.Apps {
		step := stepOf(i)
		names[step] = append(names[step], app.Name)
	}
	for step, together := range names {
		p.row(strconv.Itoa(step), together...)
	}
}

func reversed(edges [][]int) [][]int {
	back := make([][]int, len(edges))
	for from, targets := range edges {
		for _, to := range targets {
			back[to] = append(back[to], from)
		}
	}
	return back
}

func when(condition bool, text string) string {
	if !condition {
		return ""
	}
	return text
}

func labelled[Text ~string](label string, value Text) string {
	return when(value != "", label+" "+string(value))
}

// printable quotes text that would be unsafe on a terminal.
func printable(text string) string {
	q := strconv.Quote(text)
	return cmp.Or(when(q[1:len(q)-1] == text, text), q)
}

// quoted also quotes a word that would be unclear if bare.
func quoted(word string) string {
	return cmp.Or(when(strings.Contains(word, " "), strconv.Quote(word)), printable(word))
}
