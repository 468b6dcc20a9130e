package api

import (
	"bytes"
	"strconv"
	"time"
)

// Names in a pod's directory. The record is what outlives the pod.
const (
	RecordDir  = "record"
	StatusFile = RecordDir + "/status.json"
	WhyFile    = RecordDir + "/why.txt"
	EventsFile = RecordDir + "/events.jsonl"
	// Older is the suffix of the rotated half of the events, or of a log.
	Older = ".1"
)

// LogFile names an app's log.
func LogFile(app string) string { return RecordDir + "/" + app + ".log" }

// LogLine is a line of an app's log: "TIME RUN stdout|stderr TAG TEXT".
type LogLine struct {
	Time    time.Time `json:"time"`
	App     string    `json:"app"`
	Run     int       `json:"run"`
	Stream  string    `json:"stream"`
	Message string    `json:"message"`
	// Partial says that no newline ended it.
	Partial bool `json:"partial,omitempty"`
	// Unfinished says that the next line of the same stream continues this partial one.
	Unfinished bool `json:"-"`
}

// A LogTag says how a stored line ends.
type LogTag byte

// The tags.
const (
	// TagFull is for a line that a newline ended.
	TagFull LogTag = 'F'
	// TagPartial is for a line that was too long, or whose run ended before its newline.
	TagPartial LogTag = 'P'
	// TagUnfinished is for a piece of a line that is still being written.
	TagUnfinished LogTag = 'U'
)

// TagOf gives the tag of a line that has ended.
func TagOf(partial bool) LogTag {
	if partial {
		return TagPartial
	}
	return TagFull
}

// AppendLogHeader appends what lines that were read together share.
func AppendLogHeader(out []byte, at time.Time, run int, stream string) []byte {
	out = append(at.UTC().AppendFormat(out, time.RFC3339Nano), ' ')
	out = append(strconv.AppendInt(out, int64(run), 10), ' ')
	return append(append(out, stream...), ' ')
}

// AppendLogTag appends what comes between the header and the text.
func AppendLogTag(out []byte, tag LogTag) []byte { return append(out, byte(tag), ' ') }

// ParseLogLine reads a stored line. It refuses one that a full disk has torn.
func ParseLogLine(app string, line []byte) (LogLine, bool) {
	fields := bytes.SplitN(bytes.TrimSuffix(line, []byte("\n")), []byte(" "), 5)
	if len(fields) < 5 {
		return LogLine{}, false
	}
	at, timeErr := time.Parse(time.RFC3339Nano, string(fields[0]))
	run, runErr := strconv.Atoi(string(fields[1]))
	unfinished := string(fields[3]) == string(TagUnfinished)
	return LogLine{
		Time:       at,
		App:        app,
		Run:        run,
		Stream:     string(fields[2]),
		Message:    string(fields[4]),
		Partial:    unfinished || string(fields[3]) == string(TagPartial),
		Unfinished: unfinished,
	}, timeErr == nil && runErr == nil
}
