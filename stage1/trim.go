package stage1

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// trimDelay lets a burst of work end before its code is unmapped.
const trimDelay = 50 * time.Millisecond

// A trimmer unmaps the binary's clean pages after PID 1 has worked. The kernel
// maps up to 2 MiB around each page that is touched, so PID 1 would otherwise
// hold all of the binary, the parts that only a launcher uses included. The
// pages stay in the page cache, and come back with a minor fault.
type trimmer struct {
	due    atomic.Bool
	ranges func() [][2]uintptr
}

func newTrimmer() *trimmer { return &trimmer{ranges: sync.OnceValue(cleanFileMappings)} }

// soon trims once, so an idle pod is never woken.
func (t *trimmer) soon() {
	if t.due.Swap(true) {
		return
	}
	time.AfterFunc(trimDelay, func() {
		t.due.Store(false)
		for _, r := range t.ranges() {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, r[0], r[1]-r[0], unix.MADV_DONTNEED)
		}
	})
}

// cleanFileMappings leaves out any that is writable, or was written to before
// it was made read-only: those changes would be lost.
func cleanFileMappings() (ranges [][2]uintptr) {
	text, _ := os.ReadFile("/proc/self/smaps")
	var header []string
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, " "); !strings.HasSuffix(key, ":") {
			header = strings.Fields(line)
		} else if key == "Anonymous:" && strings.TrimSpace(value) == "0 kB" && len(header) > 5 && header[5][0] == '/' && header[1][1] != 'w' {
			var r [2]uintptr
			if _, err := fmt.Sscanf(header[0], "%x-%x", &r[0], &r[1]); err == nil {
				ranges = append(ranges, r)
			}
		}
	}
	return ranges
}
