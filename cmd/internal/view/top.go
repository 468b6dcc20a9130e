package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/internal/api"
)

// A TopNode is a workload, a pod, a group or an app, as `top` shows it. Its numbers include its children's.
type TopNode struct {
	// Kind is the workload's, or Pod, Group or App.
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	State     string `json:"state"`
	Ready     int    `json:"ready"`
	Wanted    int    `json:"wanted"`
	Restarts  int    `json:"restarts"`
	// These are nil where no cgroup measures them. CPUPercent is of one core.
	CPUPercent  *float64   `json:"cpuPercent,omitempty"`
	MemoryBytes *int64     `json:"memoryBytes,omitempty"`
	Children    []*TopNode `json:"children,omitempty"`
}

// Adopt makes the nodes its children, and adds their numbers to its own.
func (n *TopNode) Adopt(children []*TopNode) {
	n.Children = children
	for _, child := range children {
		n.Ready += child.Ready
		n.Wanted += child.Wanted
		n.Restarts += child.Restarts
		n.CPUPercent = sum(n.CPUPercent, child.CPUPercent)
		n.MemoryBytes = sum(n.MemoryBytes, child.MemoryBytes)
	}
}

// sum returns nil only if both are.
func sum[T int64 | float64](a, b *T) *T {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}

// A CPUMeter turns the CPU times of apps into rates, from one sample to the next. The zero value is ready for use.
type CPUMeter struct {
	now, before       time.Time
	seconds, previous map[string]float64
}

// NextSample begins a sample.
func (m *CPUMeter) NextSample(now time.Time) {
	m.before, m.now = m.now, now
	m.previous, m.seconds = m.seconds, map[string]float64{}
}

// percent returns nil for an app that the last sample did not have.
func (m *CPUMeter) percent(app string, seconds float64) *float64 {
	m.seconds[app] = seconds
	previous, isKnown := m.previous[app]
	if !isKnown {
		return nil
	}
	// A restart may reset the count.
	if previous > seconds {
		previous = 0
	}
	return new(100 * (seconds - previous) / m.now.Sub(m.before).Seconds())
}

// PodNode returns the tree of a pod, or of only one member of it.
func (m *CPUMeter) PodNode(pod *api.Pod, member string) *TopNode {
	s, id := &pod.Status, IdentityOf(pod)
	node := &TopNode{Kind: "Pod", Name: id.Name, Namespace: id.Namespace, State: phase(s)}
	node.Adopt(m.memberNodes(pod, topMembers(s, member)))
	return node
}

func (m *CPUMeter) memberNodes(pod *api.Pod, names []string) (nodes []*TopNode) {
	s := &pod.Status
	for _, name := range names {
		if i := slices.IndexFunc(s.Groups, func(g api.Group) bool { return g.Name == name }); i >= 0 {
			node := &TopNode{Kind: "Group", Name: name, State: "down"}
			if s.Groups[i].Running {
				node.State = "up"
			}
			node.Adopt(m.memberNodes(pod, s.Groups[i].Members))
			nodes = append(nodes, node)
		} else if apps := s.Apps(name); len(apps) == 1 {
			nodes = append(nodes, m.appNode(pod, apps[0]))
		}
	}
	return nodes
}

func (m *CPUMeter) appNode(pod *api.Pod, app api.App) *TopNode {
	state := tree{status: &pod.Status, now: m.now}.state(app.State)
	node := &TopNode{Kind: "App", Name: app.Name, State: state, Restarts: app.RestartCount}
	if app.Role != "init" {
		node.Wanted = 1
	}
	if app.Ready {
		node.Ready = node.Wanted
	}
	if usage := app.Usage; usage != nil {
		node.MemoryBytes = usage.MemoryBytes
		if usage.CPUSeconds != nil {
			node.CPUPercent = m.percent(IdentityOf(pod).Key()+"/"+app.Name, *usage.CPUSeconds)
		}
	}
	return node
}

// Top returns a table with a row for each node.
func Top(nodes []*TopNode) string {
	var text strings.Builder
	table := NewNamespacedTable(&text, "NAME", "STATE", "READY", "RESTARTS", "CPU", "MEMORY")
	for _, node := range nodes {
		node.write(table, node.Namespace, strings.ToLower(node.Kind)+"/", "")
	}
	_ = table.Flush()
	return text.String()
}

func (n *TopNode) write(table *NamespacedTable, namespace, branch, indent string) {
	cpu, memory := "-", "-"
	if n.CPUPercent != nil {
		cpu = fmt.Sprintf("%.1f%%", *n.CPUPercent)
	}
	if n.MemoryBytes != nil {
		memory = mebibytes(*n.MemoryBytes)
	}
	ready := fmt.Sprintf("%d/%d", n.Ready, n.Wanted)
	table.Row(namespace, branch+n.Name, n.State, ready, strconv.Itoa(n.Restarts), cpu, memory)
	for i, child := range n.Children {
		if i < len(n.Children)-1 {
			child.write(table, namespace, indent+"├─ ", indent+"│  ")
		} else {
			child.write(table, namespace, indent+"└─ ", indent+"   ")
		}
	}
}

// topMembers names the apps and groups that are in no group, or else only that member.
func topMembers(s *api.Status, member string) []string {
	if member != "" {
		return []string{member}
	}
	return slices.DeleteFunc(s.Targets(), func(name string) bool {
		return slices.ContainsFunc(s.Groups, func(g api.Group) bool { return slices.Contains(g.Members, name) })
	})
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1fMi", float64(bytes)/(1<<20)) }
