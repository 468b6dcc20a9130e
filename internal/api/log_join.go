package api

import (
	"slices"
	"unicode/utf8"
)

// MaxLogLine is the kubelet's limit on a line. A longer one is cut into partial lines.
const MaxLogLine = 16 << 10

// A LogJoiner puts together the lines that were stored in pieces. It holds at most
// one line for each stream of each log. The zero value is ready to use.
type LogJoiner struct {
	open []*openLine
}

// An openLine is a line whose end has not been read.
type openLine struct {
	source string
	line   LogLine
	// passed is how many bytes of the message Unfinished has passed on.
	passed int
}

// A JoinedLine is a line, or all that there is of it so far.
type JoinedLine struct {
	LogLine
	// Source is the name that was given to Add.
	Source string
	// Repeated is how many bytes at the start of Message were passed on before, as unfinished.
	Repeated int
}

// Add takes the next stored line of a log, and passes on each line that is now
// complete. source tells the logs of apps with one name apart.
func (j *LogJoiner) Add(source string, piece LogLine, emit func(JoinedLine)) {
	i := slices.IndexFunc(j.open, func(o *openLine) bool {
		return o.source == source && o.line.App == piece.App && o.line.Stream == piece.Stream
	})
	if i < 0 && !piece.Unfinished {
		emit(JoinedLine{LogLine: piece, Source: source})
		return
	}
	current := &openLine{source: source}
	if i >= 0 {
		current = j.open[i]
		j.open = slices.Delete(j.open, i, i+1)
	}
	// The end of a line is missing if the disk was full when it was written.
	tooLong := len(current.line.Message)+len(piece.Message) > MaxLogLine+utf8.UTFMax
	if i >= 0 && (current.line.Run != piece.Run || tooLong) {
		current.line.Unfinished = false
		emit(current.joined())
		current = &openLine{source: source}
	}
	piece.Message = current.line.Message + piece.Message
	current.line = piece
	if piece.Unfinished {
		j.open = append(j.open, current)
	} else {
		emit(current.joined())
	}
}

// Unfinished passes on each line that has no end yet, if it has grown since the last call.
func (j *LogJoiner) Unfinished(emit func(JoinedLine)) {
	for _, o := range j.open {
		if len(o.line.Message) > o.passed {
			emit(o.joined())
			o.passed = len(o.line.Message)
		}
	}
}

func (o *openLine) joined() JoinedLine {
	return JoinedLine{LogLine: o.line, Source: o.source, Repeated: o.passed}
}

// LastLogLines keeps the last line of each run of one app that is not empty.
type LastLogLines struct {
	joiner LogJoiner
	byRun  map[int]string
	latest string
}

// Add takes the next stored line of the app's log.
func (l *LastLogLines) Add(stored []byte) {
	if piece, whole := ParseLogLine("", stored); whole {
		l.joiner.Add("", piece, l.keep)
	}
}

func (l *LastLogLines) keep(line JoinedLine) {
	if line.Message == "" {
		return
	}
	if l.byRun == nil {
		l.byRun = map[int]string{}
	}
	// Callers ask only for the latest runs, and a crash loop may have made thousands.
	delete(l.byRun, line.Run-3)
	l.byRun[line.Run], l.latest = line.Message, line.Message
}

// OfRun gives the last line of one of the latest three runs, or "".
func (l *LastLogLines) OfRun(run int) string {
	l.joiner.Unfinished(l.keep)
	return l.byRun[run]
}

// Latest gives the last line of all, or "".
func (l *LastLogLines) Latest() string {
	l.joiner.Unfinished(l.keep)
	return l.latest
}
