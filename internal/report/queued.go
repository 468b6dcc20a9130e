package report

import "podinit/internal/logs"

// EventBytes is the most that is stored of a pod's or a workload's events, in two halves.
const EventBytes = 2 << 20

// A Queued reporter is that of a process with an event loop: PID 1 or a controller. Only
// Flush blocks. What a stalled reader leaves no room for is dropped, and counted.
type Queued struct {
	*Reporter
	// Final writes the closing messages, which are never dropped, whatever their level.
	Final *Reporter

	messages *logs.Sink
	// events is nil unless asked for.
	events, history *logs.Sink
}

// NewQueued returns a reporter that writes messages to one sink, and events to two: that
// of --events, which may be nil, and the stored history.
func NewQueued(messages, events, history *logs.Sink, options Options) *Queued {
	final := options
	final.Level, final.OnWarning = Debug, nil
	return &Queued{
		Reporter: New(messages, options),
		Final:    New(insistentWriter{messages}, final),
		messages: messages,
		events:   events,
		history:  history,
	}
}

type insistentWriter struct{ sink *logs.Sink }

func (w insistentWriter) Write(lines []byte) (int, error) {
	w.sink.Insist(lines)
	return len(lines), nil
}

// Event writes a struct as a line of JSON.
func (q *Queued) Event(event any) {
	line := logs.AppendJSON(nil, event)
	if q.events != nil {
		_, _ = q.events.Write(line)
	}
	_, _ = q.history.Write(line)
}

// LastEvent is Event for the one that tells of the end, which is never dropped.
func (q *Queued) LastEvent(event any) {
	line := logs.AppendJSON(nil, event)
	if q.events != nil {
		q.events.Insist(line)
	}
	q.history.Insist(line)
}

// WarnOfDrops says how many messages and events have been dropped, if any.
func (q *Queued) WarnOfDrops() {
	dropped := q.messages.Dropped()
	if q.events != nil && q.events != q.messages {
		dropped += q.events.Dropped()
	}
	if dropped > 0 {
		q.Final.Warnf("%d of podinit's own messages and events were dropped while their reader was stalled", dropped)
	}
}

// Flush blocks until all messages and events have been written.
func (q *Queued) Flush() {
	q.history.Flush()
	if q.events != nil {
		q.events.Flush()
	}
	q.messages.Flush()
}
