package commands

import (
	"encoding/json"
	"io"
	"strings"
	"time"
)

// jsonMessages writes each of the launcher's messages as PID 1 writes its own
// under --log-format json, so that all of stderr can be parsed.
type jsonMessages struct {
	stderr io.Writer
	// level is for a message that is not a warning.
	level string
}

func (w jsonMessages) Write(text []byte) (int, error) {
	message, level := strings.TrimPrefix(strings.TrimSuffix(string(text), "\n"), "podinit: "), w.level
	if rest, found := strings.CutPrefix(message, "warning: "); found {
		message, level = rest, "warning"
	}
	encoder := json.NewEncoder(w.stderr)
	encoder.SetEscapeHTML(false)
	return len(text), encoder.Encode(struct {
		Time    time.Time `json:"time"`
		Level   string    `json:"level"`
		Message string    `json:"message"`
	}{time.Now().UTC(), level, message})
}
