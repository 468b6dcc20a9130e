package fullcommands

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/view"
	"podinit/controller"
	"podinit/image/fetch"
	"podinit/internal/winsize"
	"podinit/manifest"
	"podinit/stage0/pods"

	"golang.org/x/sys/unix"
)

// Top prints the tree of what runs. CPU is a rate, so even one drawing takes two samples.
func (Commands) Top(s *commands.Session, r *commands.TopRequest) error {
	terminal := fetch.TerminalOf(s.Stdout)
	isLive := terminal != nil && !r.Once && !s.WantsJSON()
	var meter view.CPUMeter
	for isFirst := true; ; isFirst = false {
		tree, err := sampleTree(s, r.Target, &meter)
		if err != nil {
			return err
		}
		if isLive {
			err = redraw(terminal, view.Top(tree), winsize.Of(terminal))
		} else if !isFirst || len(tree) == 0 {
			return s.Write(tree, view.Top(tree))
		}
		if err != nil {
			return err
		}
		time.Sleep(r.Interval)
	}
}

// redraw writes over the last drawing, and cuts the text to the window, since a scroll or a wrap would spoil the next.
// It changes no mode of the terminal, so Ctrl-C has nothing to undo.
func redraw(terminal io.Writer, text string, size *unix.Winsize) error {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	rows, columns := 24, 80
	if size != nil && size.Row > 2 && size.Col > 1 {
		rows, columns = int(size.Row), int(size.Col)
	}
	if len(lines) >= rows {
		lines = append(lines[:rows-2], fmt.Sprintf("… and %d more lines", len(lines)-rows+2))
	}
	screen := bytes.NewBufferString(home)
	for _, line := range lines {
		_, _ = fmt.Fprintf(screen, "%.*s%s\n", columns-1, line, clearLine)
	}
	screen.WriteString(clearBelow)
	_, err := screen.WriteTo(terminal)
	return err
}

// sampleTree asks the target, or else all that runs. It starts nothing.
func sampleTree(s *commands.Session, t *commands.Target, meter *view.CPUMeter) ([]*view.TopNode, error) {
	workloads, lone, err := runningParts(s, t)
	if err != nil {
		return nil, err
	}
	member := ""
	if t != nil {
		member = t.Member
	}
	meter.NextSample(time.Now())
	podNodes := func(keys []string) (nodes []*view.TopNode) {
		for _, status := range s.Statuses(slices.Sorted(slices.Values(keys))) {
			nodes = append(nodes, meter.PodNode(status, member))
		}
		return nodes
	}
	tree := []*view.TopNode{}
	for _, w := range workloads {
		r, err := w.Peek()
		if r == nil || errors.Is(err, controller.ErrRemoved) {
			continue
		}
		node := &view.TopNode{Kind: r.Kind, Name: r.Metadata.Name, Namespace: w.Identity().Namespace, State: r.Phase}
		node.Adopt(podNodes(w.LivePods()))
		node.Ready, node.Wanted = r.Ready, r.Wanted
		tree = append(tree, node)
	}
	tree = append(tree, podNodes(lone)...)
	slices.SortStableFunc(tree, func(a, b *view.TopNode) int {
		return cmp.Compare(cmp.Or(a.Namespace, manifest.DefaultNamespace), cmp.Or(b.Namespace, manifest.DefaultNamespace))
	})
	return tree, nil
}

// runningParts returns the workloads to show, and the keys of the pods that belong to none of them.
func runningParts(s *commands.Session, t *commands.Target) (workloads []*controller.Workload, lone []string, err error) {
	if t != nil && t.Pod != nil {
		return nil, []string{t.Pod.Name}, nil
	}
	if t != nil {
		if w := controller.Find(s.Root().Path, t.Workload.Name()); w != nil {
			workloads = append(workloads, w)
		}
		return workloads, nil, nil
	}
	// The pods are listed first, so that a workload's new one does not pass for a lone pod.
	all, podsErr := pods.ListIn(s.Root().Path, s.Namespace)
	workloads, err = listWorkloads(s)
	workloads = slices.DeleteFunc(workloads, (*controller.Workload).Ended)
	for _, pod := range all {
		isOwn := func(w *controller.Workload) bool { return slices.Contains(w.LivePods(), pod.Name) }
		if pod.Live && !slices.ContainsFunc(workloads, isOwn) {
			lone = append(lone, pod.Name)
		}
	}
	return workloads, lone, errors.Join(podsErr, err)
}
