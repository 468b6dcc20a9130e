package controller

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"podinit/internal/api"
	"podinit/internal/output"
	"podinit/policy"
)

// An event is a line of a workload's events.
type event struct {
	Time     time.Time `json:"time"`
	Type     string    `json:"type"`
	Pod      string    `json:"pod,omitempty"`
	ExitCode *int      `json:"exitCode,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"`
}

const (
	// eventBytes is the most that each half of the stored events holds.
	eventBytes = 1 << 20
	// readerPatience is how long a workload that was stopped waits for a stalled reader.
	readerPatience = 2 * time.Second
)

// A voice writes all that a controller says. Only close blocks.
type voice struct {
	host           runOptions
	stdout, stderr *lineWriter
	// These are nil unless someone reads them.
	messages, events *outbox
	// impatient is closed, by hurry, once the workload is told to stop.
	impatient chan struct{}
	hurry     func()

	mu          sync.Mutex
	historyName string
	history     *os.File
	historySize int64
	lastWarning string
	// podWarnings are those that warnOfPod has passed on.
	podWarnings map[string]bool
}

func newVoice(host runOptions, history string, settings Settings, eventsMode int) (*voice, error) {
	v := &voice{
		host:        host,
		historyName: history,
		stdout:      &lineWriter{to: host.Stdout},
		stderr:      &lineWriter{to: host.Stderr},
	}
	v.impatient = make(chan struct{})
	v.hurry = sync.OnceFunc(func() { close(v.impatient) })
	if host.Stderr != nil {
		v.messages = newOutbox(v.stderr)
	}
	if settings.Events == "" {
		return v, nil
	}
	adopting := eventsMode == os.O_APPEND
	if adopting {
		// A FIFO whose reader has gone must not block the adoption.
		eventsMode |= syscall.O_NONBLOCK
	}
	file, err := output.Open(settings.Events, eventsMode)
	if err != nil && adopting {
		return v, nil
	} else if err != nil {
		return nil, fmt.Errorf("--events: %w", err)
	}
	to := map[*os.File]*lineWriter{os.Stdout: v.stdout, os.Stderr: v.stderr}[file]
	if to == nil || to.to == nil {
		to = &lineWriter{to: file}
	}
	v.events = newOutbox(to)
	return v, nil
}

// A lineWriter keeps the lines of many pods whole.
type lineWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lineWriter) write(lines []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.to.Write(lines)
}

// An outbox drops what a stalled reader leaves it no room for.
type outbox struct {
	lines   chan []byte
	dropped atomic.Int64
	emptied chan struct{}
}

func newOutbox(to *lineWriter) *outbox {
	const room = 4096
	o := &outbox{lines: make(chan []byte, room), emptied: make(chan struct{})}
	go func() {
		defer close(o.emptied)
		for line := <-o.lines; line != nil; line = <-o.lines {
			to.write(line)
		}
	}()
	return o
}

func (o *outbox) put(line []byte) {
	if o == nil {
		return
	}
	select {
	case o.lines <- line:
	default:
		o.dropped.Add(1)
	}
}

// finish writes the last lines, whatever the room.
func (o *outbox) finish(last ...[]byte) {
	if o != nil {
		for _, line := range append(last, nil) {
			o.lines <- line
		}
		<-o.emptied
	}
}

// note records an event.
func (c *controller) note(kind, pod, message string) {
	c.voice.event(event{Type: kind, Pod: pod, Message: message})
}

// announce is note for what a watcher of an attached workload should see.
func (c *controller) announce(kind, predicate string) {
	c.note(kind, "", predicate)
	if !c.options.Quiet {
		c.voice.say("info", strings.ToLower(c.desired.Workload.Kind)+" "+c.name+" "+predicate)
	}
}

func (v *voice) event(e event) {
	e.Time = time.Now().UTC()
	line := append(asJSON(e), '\n')
	v.events.put(line)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.history != nil && v.historySize > eventBytes {
		_, _ = v.history.Close(), os.Rename(v.historyName, v.historyName+api.Older)
		v.history = nil
	}
	if v.history == nil {
		v.history, _ = os.OpenFile(v.historyName, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		v.historySize, _ = v.history.Seek(0, io.SeekEnd)
	}
	written, _ := v.history.Write(line)
	v.historySize += int64(written)
}

// warn does not repeat itself.
func (v *voice) warn(err error) {
	v.mu.Lock()
	repeated := v.lastWarning == err.Error()
	v.lastWarning = err.Error()
	v.mu.Unlock()
	if !repeated {
		v.event(event{Type: "warning", Message: err.Error()})
		v.say("warning", err.Error())
	}
}

// warnOfPod says once what the launch of every replica would say.
func (v *voice) warnOfPod(err error) {
	const most = 64
	v.mu.Lock()
	repeated := v.podWarnings[err.Error()]
	if v.podWarnings == nil || len(v.podWarnings) >= most {
		v.podWarnings = map[string]bool{}
	}
	v.podWarnings[err.Error()] = true
	v.mu.Unlock()
	if !repeated {
		v.warn(err)
	}
}

func (v *voice) say(level, message string) {
	v.messages.put(v.format(level, policy.Printable(message)))
}

func (v *voice) format(level, message string) []byte {
	switch {
	case v.host.LogFormat == "json":
		return append(asJSON(struct {
			Time    time.Time `json:"time"`
			Level   string    `json:"level"`
			Message string    `json:"message"`
		}{time.Now().UTC(), level, message}), '\n')
	case level == "warning":
		return []byte("podinit: warning: " + message + "\n")
	case level == "info":
		return []byte("podinit: " + message + "\n")
	default:
		return []byte(message + "\n")
	}
}

func (v *voice) close(final *Report) {
	var last [][]byte
	for _, o := range []*outbox{v.messages, v.events} {
		if o != nil && o.dropped.Load() > 0 {
			last = append(
				last,
				v.format(
					"warning",
					strconv.FormatInt(
						o.dropped.Load(),
						10,
					)+" of podinit's own messages or events were dropped while their reader was stalled",
				),
			)
		}
	}
	if *final.ExitCode != 0 {
		last = append(last, v.format("error", final.Closing()))
	} else if !v.host.Quiet && !final.Stopped {
		last = append(last, v.format("info", final.Headline()))
	}
	_ = v.history.Close()
	v.await(func() {
		v.events.finish()
		v.messages.finish(last...)
	})
}

// await waits for work that a reader can stall, but not for long after a stop.
func (v *voice) await(work func()) {
	done := make(chan struct{})
	go func() {
		work()
		close(done)
	}()
	select {
	case <-done:
	case <-v.impatient:
		select {
		case <-done:
		case <-time.After(readerPatience):
		}
	}
}
