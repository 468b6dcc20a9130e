package stage1

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The delay lets a burst of work end before its code is unmapped, and grows
// while the work goes on.
const minTrimDelay, maxTrimDelay = 50 * time.Millisecond, 2 * time.Second

// A trimmer unmaps the binary's clean pages after PID 1 has worked. The kernel
// maps up to 2 MiB around each page that is touched, so PID 1 would otherwise
// hold all of the binary, the parts that only a launcher uses included. The
// pages stay in the page cache, and come back with a minor fault.
type trimmer chan struct{}

// newTrimmer keeps one goroutine, since the end of one maps the symbol table again.
func newTrimmer() trimmer {
	t := make(trimmer, 1)
	go func() {
		ranges := sync.OnceValue(func() [][2]uintptr { return divide(cleanFileMappings()) })
		delay := minTrimDelay
		for range t {
			time.Sleep(delay)
			delay = min(2*delay, maxTrimDelay)
			if len(t) == 0 {
				delay = minTrimDelay
			}
			for _, r := range ranges() {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, r[0], r[1]-r[0], unix.MADV_DONTNEED)
			}
		}
	}()
	return t
}

// TrimSoon is for a process that from now on only waits.
func TrimSoon() { newTrimmer().soon() }

// soon asks for one trim, so an idle pod is never woken.
func (t trimmer) soon() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// divide cuts mappings into pieces, since a fault maps nothing beyond its own. The
// kernel keeps neighbours apart if their flags differ, and no core dump has these pages anyway.
func divide(ranges [][2]uintptr) [][2]uintptr {
	const piece = 1 << 20
	for _, r := range ranges {
		for start := r[0]&^(2*piece-1) + piece; start < r[1]; start += 2 * piece {
			first := max(start, r[0])
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, min(start+piece, r[1])-first, unix.MADV_DONTDUMP)
		}
	}
	return ranges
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
