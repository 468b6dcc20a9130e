package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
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
)

// A lineWriter appends lines that were read together. Each ends in a newline,
// which for a partial one is not the app's.
type lineWriter func(out, lines []byte, partial bool) []byte

// Style is how one pod's output looks.
type Style struct {
	Format Format
	// Colour allows colour on a terminal.
	Colour bool
	// NameWidth is the length of the longest app name.
	NameWidth int
}

const plain = "\x1b[0m"

func (st Style) lineWriter(sink *Sink, index int, app, stream string) lineWriter {
	switch st.Format {
	case Prefix:
		prefix := fmt.Sprintf("%-*s | ", st.NameWidth, app)
		if st.Colour && sink.IsTerminal() {
			// Red is kept for podinit's own alarms.
			colours := []int{36, 33, 32, 35, 34, 96, 93, 92, 95, 94}
			prefix = fmt.Sprintf("\x1b[%dm%s%s", colours[index%len(colours)], prefix, plain)
		}
		start := []byte(prefix)
		return func(out, lines []byte, _ bool) []byte {
			out, _ = appendPrefixed(out, start, lines, math.MaxInt)
			return out
		}
	case JSON:
		return jsonLines(app, stream)
	default:
		return nil
	}
}

// jsonLines writes by hand, since encoding/json would be most of a busy PID 1's work.
func jsonLines(app, stream string) lineWriter {
	source := fmt.Sprintf(`","app":%s,"stream":%q,"message":`, appendString(nil, []byte(app)), stream)
	var start []byte
	return func(out, lines []byte, partial bool) []byte {
		start = append(time.Now().UTC().AppendFormat(append(start[:0], `{"time":"`...), time.RFC3339Nano), source...)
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

// appendString leaves to encoding/json any text that is not printable ASCII.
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

type ownLine struct {
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
}

// AppendJSON appends a value of a type that always encodes, and a newline.
func AppendJSON[T any](out []byte, value T) []byte {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return buffer.Bytes()
}

// Voice formats podinit's own messages, and libcontainer's, for logrus.
type Voice struct {
	json, colour bool
}

// Voice returns the formatter for messages that go to sink.
func (st Style) Voice(sink *Sink) Voice {
	return Voice{json: st.Format == JSON, colour: st.Colour && sink.IsTerminal()}
}

// Format implements logrus.Formatter.
func (v Voice) Format(entry *logrus.Entry) ([]byte, error) {
	message := entry.Message
	if err, attached := entry.Data[logrus.ErrorKey].(error); attached {
		message += ": " + err.Error()
	}
	if v.json {
		return AppendJSON(nil, ownLine{entry.Time.UTC(), entry.Level.String(), message}), nil
	}
	if entry.Level == logrus.WarnLevel {
		message = "warning: " + message
	}
	if v.colour {
		return []byte("\x1b[1mpodinit:" + plain + " " + message + "\n"), nil
	}
	return []byte("podinit: " + message + "\n"), nil
}

// Report formats a closing report. Only that of a failure is an error, and red.
func (v Voice) Report(report string, failure bool) []byte {
	text := []byte(report)
	level := logrus.InfoLevel
	if failure {
		level = logrus.ErrorLevel
	}
	switch {
	case v.json:
		return AppendJSON(nil, ownLine{time.Now().UTC(), level.String(), strings.TrimSuffix(report, "\n")})
	case v.colour && failure:
		return append([]byte("\x1b[1;31m"), bytes.Replace(text, []byte("\n"), []byte(plain+"\n"), 1)...)
	default:
		return text
	}
}
