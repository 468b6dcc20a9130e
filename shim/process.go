package shim

import (
	"os"
	"runtime/debug"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// gcPercent lets the heap grow to 2 MB before the first collection, where the default allows 4.
const gcPercent = 50

// prepareProcess sets up the server's own process.
func prepareProcess() {
	_ = os.WriteFile("/proc/self/comm", []byte("podinit-shim"), 0)
	debug.SetGCPercent(gcPercent)
	// The score is containerd's so far. Like runc's shim, the server is to be killed just before that.
	const name, highest = "/proc/self/oom_score_adj", 1000
	text, _ := os.ReadFile(name)
	if score, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && score < highest {
		_ = os.WriteFile(name, []byte(strconv.Itoa(score+1)), 0)
	}
}

// A logWriter writes to containerd's log, and drops what does not fit while containerd is down.
type logWriter struct{}

func (logWriter) Write(line []byte) (int, error) {
	_, _ = unix.Write(unix.Stderr, line)
	return len(line), nil
}
