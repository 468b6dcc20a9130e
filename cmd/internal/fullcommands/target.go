package fullcommands

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/internal/api"
	"podinit/internal/printable"
	"podinit/stage0/pods"
)

// A target is a workload that a command has found. It implements commands.Workload.
type target struct {
	*controller.Workload
	s *commands.Session
}

func newTarget(s *commands.Session, w *controller.Workload) target {
	w.Warn = s.Report.Warn
	return target{w, s}
}

func (t target) Name() string { return t.Workload.Name }

func (t target) Kind() string {
	if t.Err() != nil {
		return ""
	}
	return t.Manifest().Kind
}

func (t target) pod(name string) *pods.Pod { return pods.Find(t.s.Root().Path, name) }

func (t target) Status() error {
	r, err := t.Report()
	if err != nil {
		return err
	}
	if t.s.WantsJSON() {
		return t.s.WriteJSON(r.Object)
	}
	names := make([]string, len(r.Pods))
	for i, pod := range r.Pods {
		names[i] = pod.Name
	}
	return writeWorkload(t.s.Stdout, r, t.s.Statuses(names), time.Now())
}

// explanation is what `why -o json` prints of a workload.
type explanation struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Phase     string `json:"phase"`
	ExitCode  *int   `json:"exitCode,omitempty"`
	Report    string `json:"report"`
}

func (t target) Why() error {
	r, err := t.Report()
	if err != nil {
		return err
	}
	why := t.explain(r)
	return t.s.Write(explanation{r.Kind, r.Metadata.Name, t.Identity().Namespace, r.Phase, r.ExitCode, why}, why)
}

// explain returns the workload's own account, and then that of each workload that it waits for.
func (t target) explain(r *controller.Report) string {
	text := t.explainAlone(r)
	awaited := slices.Clone(r.Awaited)
	for i := 0; i < len(awaited); i++ {
		other := controller.Find(t.s.Root().Path, awaited[i])
		if other == nil {
			continue
		}
		report, _ := other.Peek()
		text += t.explainAlone(report)
		for _, key := range report.Awaited {
			if key != t.Workload.Name && !slices.Contains(awaited, key) {
				awaited = append(awaited, key)
			}
		}
	}
	return text
}

// explainAlone returns a workload's report, and then the accounts of its newest few pods that are not ready.
func (t target) explainAlone(r *controller.Report) string {
	const most = 3
	text, shown := r.Closing()+"\n", 0
	for _, reported := range slices.Backward(r.Pods) {
		if reported.Ready || reported.Stopping || shown == most {
			continue
		}
		pod := t.pod(reported.Name)
		why, err := pod.Why()
		if err != nil || !pod.Exists() {
			continue
		}
		for line := range strings.Lines(why + lastOutput(pod)) {
			text += "  " + strings.TrimSuffix(line, "\n") + "\n"
		}
		shown++
	}
	return text
}

// lastOutput returns each app's last line, since few Kubernetes containers leave a termination message.
func lastOutput(pod *pods.Pod) (text string) {
	for _, app := range pod.LoggedApps() {
		var lines api.LastLogLines
		add := func(_ int, raw []byte) { lines.Add(raw) }
		_ = pod.Read([]string{api.LogFile(app)}, false, add, func() error { return nil })
		if last := lines.Latest(); last != "" {
			text += fmt.Sprintf("  %s last wrote: %.200s\n", app, printable.Field(last))
		}
	}
	return text
}

func (t target) Wait(request *commands.WaitRequest) error {
	forReady := request.ForReady()
	last, err := t.waitUntil(request.Deadline, func(r *controller.Report) bool { return forReady && isRolloutOver(r) })
	if t.s.WantsJSON() && (err == nil || errors.As(err, new(commands.ExitCode))) {
		err = cmp.Or(t.s.WriteJSON(last.Object), err)
	}
	switch {
	case err != nil || forReady && last.Settled:
		return err
	case forReady:
		_, _ = io.WriteString(t.s.Stderr, t.explain(last))
		return commands.ExitCode(1)
	default:
		// So that its name is free, and its files whole, when this returns.
		t.AwaitRelease()
		return commands.ExitCode(*last.ExitCode)
	}
}

func isRolloutOver(r *controller.Report) bool { return r.Settled || r.Stalled != "" }

// waitUntil is WaitUntil, but reports a timeout and returns its exit code.
func (t target) waitUntil(deadline time.Time, enough func(*controller.Report) bool) (*controller.Report, error) {
	last, err := t.WaitUntil(deadline, enough)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return last, t.s.TimedOut(fmt.Sprint(last), t.Name())
	}
	return last, err
}

// Signal signals each pod that is not stopping.
func (t target) Signal(signal, app string) error {
	r, errs := t.Report()
	if r == nil {
		return errs
	}
	for _, reported := range r.Pods {
		if pod := t.pod(reported.Name); pod.Live && !reported.Stopping {
			errs = errors.Join(errs, pod.Request("signal", app, signal))
		}
	}
	return errs
}

func (t target) StartJob() error { return t.change(false, t.Workload.StartJob) }

func (t target) Remove(force bool) error {
	remove := t.Workload.Remove
	if force {
		remove = t.ForceRemove
	}
	if err := remove(); err != nil {
		return err
	}
	return t.RemoveScopedClaims()
}
