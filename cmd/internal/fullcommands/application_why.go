package fullcommands

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"podinit/cmd/internal/commands"
	"podinit/stage0/pods"
)

// WhyAll explains each workload and lone pod that is neither ready nor a success, and counts the others.
func (Commands) WhyAll(s *commands.Session) error {
	workloads, err := listWorkloads(s)
	if err != nil {
		return err
	}
	lone, err := pods.ListIn(s.Root().Path, s.Namespace)
	if err != nil {
		return err
	}
	for _, w := range workloads {
		own := w.Pods()
		lone = slices.DeleteFunc(lone, func(pod *pods.Pod) bool { return slices.Contains(own, pod.Name) })
	}
	all := make([]*trouble, len(workloads)+len(lone))
	var asking sync.WaitGroup
	for i, w := range workloads {
		asking.Go(func() { all[i] = newTarget(s, w).trouble() })
	}
	for i, pod := range lone {
		asking.Go(func() { all[len(workloads)+i] = troubleOfPod(s, pod) })
	}
	asking.Wait()
	report := struct {
		Items []*trouble `json:"items"`
	}{slices.DeleteFunc(slices.Clone(all), func(t *trouble) bool { return t == nil })}
	var text strings.Builder
	for _, t := range report.Items {
		text.WriteString(t.Report)
	}
	if len(report.Items) == 0 {
		fmt.Fprintf(&text, "nothing is wrong: all %d are ready, have succeeded or were stopped\n", len(all))
	}
	return s.Write(report, text.String())
}

// A trouble is what `why` says of one among several.
type trouble struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Report    string `json:"report"`
}

// trouble returns nil if nothing is wrong.
func (t target) trouble() *trouble {
	id := t.Identity()
	found := &trouble{Kind: t.Kind(), Name: id.Name, Namespace: id.Namespace}
	r, err := t.Peek()
	switch {
	case err != nil:
		found.Report = fmt.Sprintf("%s: %v\n", t.Name(), err)
	case r.Stopped, r.ExitCode != nil && *r.ExitCode == 0, r.ExitCode == nil && r.Settled && len(r.Details) == 0:
		return nil
	default:
		found.Report = t.explain(r)
	}
	return found
}

func troubleOfPod(s *commands.Session, pod *pods.Pod) *trouble {
	if now, err := pod.Status(); err == nil {
		code, hasEnded := now.Status.Outcome("")
		if now.Status.TargetReady("") || hasEnded && (code == 0 || now.Status.StopRequested) {
			return nil
		}
	}
	id := pod.Identity()
	return &trouble{Kind: "Pod", Name: id.Name, Namespace: id.Namespace, Report: awaitedPod{s.Root().Path, pod.Name}.cause()}
}
