package fullcommands

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/internal/winsize"
	"podinit/manifest"
)

func (t target) Scale(replicas int, follow bool) error {
	return t.change(follow, func() (string, error) { return t.Workload.Scale(replicas) })
}

func (t target) Undo(revision int, follow bool) error {
	return t.change(follow, func() (string, error) { return t.Workload.Undo(revision) })
}

func (t target) Restart(follow bool) error { return t.change(follow, t.Workload.Restart) }

func (t target) SetPaused(paused, follow bool) error {
	return t.change(follow, func() (string, error) { return t.Workload.SetPaused(paused) })
}

func (t target) change(follow bool, do func() (outcome string, err error)) error {
	if err := t.Err(); err != nil {
		return err
	}
	outcome, err := do()
	if err != nil {
		return err
	}
	return reportChange(t.s, t.Manifest(), outcome, follow)
}

// changeReport is what a command that changes a workload prints with -o json.
type changeReport struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Outcome   string `json:"outcome"`
}

// reportChange says what has been done to a workload, and with follow waits for the rollout.
func reportChange(s *commands.Session, w *manifest.Workload, outcome string, follow bool) error {
	err := s.Write(changeReport{w.Kind, w.Name, w.Identity().Namespace, outcome}, fmt.Sprintln(w, outcome))
	if err != nil || !follow {
		return err
	}
	key, _ := controller.Locate(s.Root().Path, w.Identity())
	if changed := controller.Find(s.Root().Path, key); changed != nil {
		_, err = newTarget(s, changed).showProgress(time.Time{})
	}
	return err
}

func (t target) FollowRollout(deadline time.Time) error {
	if err := t.Err(); err != nil {
		return err
	}
	last, err := t.showProgress(deadline)
	if t.s.WantsJSON() && last != nil {
		return cmp.Or(t.s.WriteJSON(last.Object), err)
	}
	return err
}

// showProgress follows a rollout, or a Job, to its end.
// Its error is an ExitCode unless the workload could not be asked.
func (t target) showProgress(deadline time.Time) (last *controller.Report, err error) {
	line := &progressLine{out: t.s.Stdout}
	if t.s.WantsJSON() {
		line.out = io.Discard
	} else if os.Getenv("TERM") != "dumb" {
		line.terminal = commands.Terminal(t.s.Stdout)
	}
	isJob := t.Manifest().Job != nil
	last, err = t.waitUntil(deadline, func(r *controller.Report) bool {
		line.show(r)
		return !isJob && isRolloutOver(r)
	})
	line.finish()
	if err != nil {
		return last, err
	}
	code := 1
	if isJob {
		code = *last.ExitCode
	} else if last.Settled {
		code = 0
	}
	if code != 0 {
		_, _ = io.WriteString(t.s.Stderr, t.explain(last))
	}
	return last, commands.ExitCode(code)
}

// A progressLine is redrawn on a terminal, and elsewhere written anew for each change.
type progressLine struct {
	out io.Writer
	// terminal is out, or nil if that is none.
	terminal *os.File
	shown    string
}

func (p *progressLine) show(r *controller.Report) {
	text := r.Headline()
	if p.terminal != nil {
		text = progressBar(r) + " " + text
	}
	switch {
	case text == p.shown:
	case p.terminal == nil:
		_, _ = fmt.Fprintln(p.out, text)
	default:
		// A line that wrapped could not be drawn over.
		fitted := []rune(text)
		if window := winsize.Of(p.terminal); window != nil && window.Col > 1 {
			fitted = fitted[:min(len(fitted), int(window.Col)-1)]
		}
		_, _ = fmt.Fprint(p.out, "\r", string(fitted), "\x1b[K")
	}
	p.shown = text
}

func (p *progressLine) finish() {
	if p.terminal != nil && p.shown != "" {
		_, _ = fmt.Fprintln(p.out)
	}
}

// history is what `rollout history -o json` prints.
type history struct {
	Revisions []*controller.Revision `json:"revisions"`
}

func (t target) History() error {
	if err := t.Err(); err != nil {
		return err
	}
	r, err := t.Report()
	if err != nil {
		return err
	}
	if t.s.WantsJSON() {
		return t.s.WriteJSON(history{r.Revisions})
	}
	return writeHistory(t.s.Stdout, r, time.Now())
}
