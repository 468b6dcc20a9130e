package steward

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"podinit/cmd/internal/view"
	"podinit/internal/api"
	"podinit/internal/printable"
	"podinit/stage0/pods"
	"podinit/vm/delivery"
)

// The ways in which a boot may end. One that says neither has lost its power, or its kernel.
const (
	endedInOrder    = "shutdown"
	endedByWatchdog = "watchdog"
)

// A bootRecord lets an appliance's next boot tell how this one ended. Its JSON is stored.
type bootRecord struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Began   time.Time `json:"began"`
	End     string    `json:"end,omitempty"`
	// SilentPod is the one for which the watchdog was not fed.
	SilentPod string `json:"silentPod,omitempty"`
	// Before is the account of the boot before, or empty if nothing went wrong in it.
	Before string `json:"before,omitempty"`

	mu   sync.Mutex
	file string
	// isNew is false for a steward that follows another. failed has the pods that had failed before this boot.
	isNew  bool
	failed map[string]bool
}

// beginBoot must come before any pod is started, while their records are still those of the boot before.
func (s *steward) beginBoot() *bootRecord {
	last := &bootRecord{file: filepath.Join(s.state.dir, "boot.json")}
	if err := readVersioned(last.file, last); err != nil {
		s.reporter.Warn(err)
	} else if last.ID == pods.BootID() {
		return last
	}
	r := &bootRecord{
		Version: delivery.Version,
		ID:      pods.BootID(),
		Began:   time.Now().UTC().Truncate(time.Second),
		file:    last.file,
		isNew:   true,
		failed:  map[string]bool{},
	}
	if last.ID != "" && last.End != endedInOrder {
		r.Before = s.describeLoss(last)
	}
	for _, pod := range s.failedPods() {
		why, _ := pod.Why()
		r.failed[pod.Name] = true
		r.Before += "before this boot, " + why
	}
	for line := range strings.Lines(r.Before) {
		s.reporter.Warnf("%s", strings.TrimSuffix(line, "\n"))
	}
	r.note("", "")
	return r
}

// note stores how the boot is ending. A job has no record. A full disk must not keep an appliance down.
func (r *bootRecord) note(end, silentPod string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.End, r.SilentPod = end, silentPod
	_ = writeDurably(r.file, r)
}

// describeLoss tells of a boot that had no shutdown, and of the pods that it took with it.
func (s *steward) describeLoss(last *bootRecord) string {
	cause := "ended without a shutdown, as at a power cut or a crash of the kernel"
	if last.End == endedByWatchdog {
		cause = "was ended by the watchdog, since the PID 1 of pod " + last.SilentPod + " did not answer"
	}
	text := fmt.Sprintf("the boot before, which began at %s, %s\n", last.Began.Format(time.RFC3339), cause)
	all, _ := pods.List(s.root)
	for _, pod := range all {
		if end, err := pod.Status(); err == nil && end.Status.Reason == pods.ReasonLost {
			text += "  pod " + pod.Name + " went down with it\n" + lastSigns(pod)
		}
	}
	return text
}

// lastSigns returns a pod's last few events, and each app's last line.
func lastSigns(pod *pods.Pod) (text string) {
	const mostEvents = 3
	var events []*view.Event
	caughtUp := func() error { return nil }
	_ = pod.Read([]string{api.EventsFile}, false, func(_ int, line []byte) {
		if event, isWhole := view.ParseEvent(line, time.Time{}); isWhole {
			events = append(events[max(0, len(events)-mostEvents+1):], event)
		}
	}, caughtUp)
	var printed bytes.Buffer
	printer := view.NewEventPrinter(&printed, false)
	for _, event := range events {
		printer.Print(event, cmp.Or(event.App, event.Group, "pod"))
	}
	_ = printer.Flush()
	for line := range strings.Lines(printed.String()) {
		text += "    " + line
	}
	for _, app := range pod.LoggedApps() {
		var lines api.LastLogLines
		_ = pod.Read([]string{api.LogFile(app)}, false, func(_ int, line []byte) { lines.Add(line) }, caughtUp)
		if last := lines.Latest(); last != "" {
			text += fmt.Sprintf("    %s last wrote: %.200s\n", app, printable.Field(last))
		}
	}
	return text
}
