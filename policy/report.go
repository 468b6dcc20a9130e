package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/internal/printable"
	"podinit/manifest"
)

// reportLogLines is how much of a failed app's last output the report shows.
const reportLogLines = 5

// Report is the closing report of a pod that has ended or is held: the result,
// the cause, and then each app, the one to blame first.
func (p *Pod) Report() string {
	why := &p.ending.cause
	var out strings.Builder
	fmt.Fprintf(&out, "pod %s %s\n", p.spec.Name, printable.Line(p.verdict()))
	if len(why.chain) > 2 {
		writeChain(&out, why.chain)
	}
	apps := slices.DeleteFunc(slices.Clone(p.apps), func(a *app) bool { return a.spec.IsRunner })
	rank := func(a *app) int {
		switch {
		case a == why.app:
			return 0
		case a.last != nil && a.last.failed() && a.last.stoppedBy == nobody:
			return 1
		default:
			return 2
		}
	}
	slices.SortStableFunc(apps, func(a, b *app) int { return rank(a) - rank(b) })
	rows := make([]row, len(apps))
	for i, a := range apps {
		rows[i].name = a.name()
		rows[i].summary, rows[i].message = a.account()
	}
	writeRows(&out, rows)
	return out.String()
}

func writeChain(out *strings.Builder, chain []string) {
	fmt.Fprintf(out, "  cause: %s\n", printable.Line(strings.Join(chain, " -> ")))
}

// A row is an app's line of a report, and the lines of its message.
type row struct {
	name, summary string
	message       []string
}

func writeRows(out *strings.Builder, rows []row) {
	width := 0
	for _, r := range rows {
		width = max(width, len(r.name))
	}
	for _, r := range rows {
		if len(r.message) == 1 {
			r.summary, r.message = r.summary+": "+r.message[0], nil
		} else if len(r.message) > 1 {
			r.summary += ":"
		}
		fmt.Fprintf(out, "  %-*s  %s\n", width, r.name, printable.Line(r.summary))
		for _, line := range r.message {
			fmt.Fprintf(out, "  %*s  | %s\n", width, "", printable.Line(line))
		}
	}
}

func (p *Pod) verdict() string {
	why := &p.ending.cause
	if !why.failed {
		return join(": ", "succeeded", why.text)
	}
	if why.onlyStopped && strings.HasPrefix(why.text, "stopped ") {
		return fmt.Sprintf("was %s (exit %d)", why.text, why.code)
	}
	if why.onlyStopped {
		return fmt.Sprintf("was stopped (exit %d): %s", why.code, why.text)
	}
	return fmt.Sprintf("failed (exit %d): %s", why.code, why.text)
}

// account gives an app's line of the report, and the lines of its message.
func (a *app) account() (summary string, message []string) {
	exit := a.last
	switch {
	case !a.isDown():
		return "still running", nil
	case exit == nil:
		return "never started: " + a.skipped, nil
	}
	summary = "exit " + strconv.Itoa(exit.Code)
	if exit.Signal != 0 {
		summary += " (" + string(manifest.SignalOf(exit.Signal)) + ")"
	}
	if exit.stoppedBy != nobody {
		summary = "stopped, " + summary
	}
	summary += a.pod.when(exit)
	if exit.ran() {
		summary += " after " + seconds(exit.uptime())
	}
	if a.runs > 1 {
		summary += ", " + plural(a.runs, "run")
	}
	return join(": ", summary, exit.Detail) + a.describeEarlierOOM(exit), exit.lines()
}

// lines gives what a report shows of the termination message.
func (e *Exit) lines() (message []string) {
	// The last output of an app that was told to stop explains nothing.
	if text := strings.TrimSpace(e.Message); text != "" && (!e.fromLog || e.stoppedBy == nobody) {
		message = strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	}
	if e.fromLog {
		message = message[max(0, len(message)-reportLogLines):]
	}
	return message
}

func (e *Exit) ran() bool { return e.Reason != reasonStartError && e.Reason != reasonPreStartHookError }

// verb says what the app did, to follow its name.
func (e *Exit) verb() string {
	switch {
	case !e.ran():
		return "could not start"
	case e.Reason == reasonOOMKilled:
		return "ran out of memory"
	case e.failedCheck:
		check, _, _ := strings.Cut(e.Detail, " failed")
		return "failed its " + check
	case e.Signal != 0:
		return "was killed by " + string(manifest.SignalOf(e.Signal))
	default:
		return "exited with code " + strconv.Itoa(e.Code)
	}
}

// sentence tells the exit in full, to follow the app's name. when is its clock time, or empty.
func (e *Exit) sentence(when string) string {
	switch {
	case !e.ran():
		return join(": ", e.verb()+when, e.Detail)
	case e.failedCheck:
		return "exited with code " + strconv.Itoa(e.Code) + when + " after " + seconds(e.uptime())
	case e.Reason == reasonOOMKilled:
		return "was killed" + when + " after " + seconds(e.uptime()) + ": " + e.Detail
	default:
		return join(": ", e.verb()+when+" after "+seconds(e.uptime()), e.Detail)
	}
}

// seconds writes a duration to about three figures: 4ms, 1.5s, 60s, 2h5m0s.
func seconds(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(10 * time.Millisecond).String()
	case d < time.Hour:
		return strconv.FormatFloat(d.Round(100*time.Millisecond).Seconds(), 'f', -1, 64) + "s"
	default:
		return d.Round(time.Second).String()
	}
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// join puts sep between a and b if there are both.
func join(sep, a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + sep + b
}
