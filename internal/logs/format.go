package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"time"
)

// Format is a way to write apps' output.
type Format string

// The formats.
const (
	// Raw passes bytes through untouched.
	Raw Format = "raw"
	// Prefix starts each line with its app's name.
	Prefix Format = "prefix"
	// JSON writes one object for each line.
	JSON Format = "json"
	// Journal is for a sink from Sinks.Journal.
	Journal Format = "journal"
)

// A lineWriter appends lines that were read together. Each ends in a newline,
// which for a partial one is not the app's.
type lineWriter func(out, lines []byte, partial bool) []byte

// Style is how one pod's output looks.
type Style struct {
	Format Format
	// Colour allows colour on a terminal.
	Colour bool
	// Apps is how many the pod has, and NameWidth the length of their longest name.
	Apps, NameWidth int
	// Pod, if set, is named in each line, since other pods share the output.
	Pod string
}

const resetColour = "\x1b[0m"

func (st Style) lineWriter(sink *Sink, index int, app, stream string) lineWriter {
	switch st.Format {
	case Prefix:
		prefix := fmt.Sprintf("%-*s | ", st.NameWidth, app)
		if st.Pod != "" && st.Apps == 1 {
			prefix = st.Pod + " | "
		} else if st.Pod != "" {
			prefix = st.Pod + "/" + prefix
		}
		if st.Colour && sink.IsTerminal() {
			// Red is kept for podinit's own alarms.
			colours := []int{36, 33, 32, 35, 34, 96, 93, 92, 95, 94}
			prefix = fmt.Sprintf("\x1b[%dm%s%s", colours[index%len(colours)], prefix, resetColour)
		}
		start := []byte(prefix)
		return func(out, lines []byte, _ bool) []byte {
			out, _ = appendPrefixed(out, start, lines, math.MaxInt)
			return out
		}
	case Journal:
		return journalLines(app, stream)
	case JSON:
		return jsonLines(st.Pod, app, stream)
	default:
		return nil
	}
}

// jsonLines writes each line as an object. It does so by hand, since encoding/json would be
// most of a busy PID 1's work.
func jsonLines(pod, app, stream string) lineWriter {
	opening := `{"time":"`
	if pod != "" {
		opening = fmt.Sprintf(`{"pod":%s,"time":"`, appendString(nil, []byte(pod)))
	}
	source := fmt.Sprintf(`","app":%s,"stream":%q,"message":`, appendString(nil, []byte(app)), stream)
	var start []byte
	return func(out, lines []byte, partial bool) []byte {
		start = append(time.Now().UTC().AppendFormat(append(start[:0], opening...), time.RFC3339Nano), source...)
		end := "}\n"
		if partial {
			end = `,"partial":true` + end
		}
		for line := range bytes.Lines(lines) {
			out = append(appendString(append(out, start...), line[:len(line)-1]), end...)
		}
		return out
	}
}

// appendString appends text as a JSON string. It leaves to encoding/json any text that is not printable ASCII.
func appendString(out, text []byte) []byte {
	before, copied := len(out), 0
	out = append(out, '"')
	for i, c := range text {
		switch {
		case c < ' ' || c > '~':
			return bytes.TrimSuffix(AppendJSON(out[:before], string(text)), []byte("\n"))
		case c == '"' || c == '\\':
			out, copied = append(append(out, text[copied:i]...), '\\'), i
		}
	}
	return append(append(out, text[copied:]...), '"')
}

// AppendJSON appends a value of a type that always encodes, and a newline.
func AppendJSON(out []byte, value any) []byte {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return buffer.Bytes()
}
