package unisolated

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// oomKills attributes the container's OOM kills to apps. The cgroup counts them, but
// does not name the victims, so each kill goes to the first app that then dies of SIGKILL.
type oomKills struct {
	mu sync.Mutex
	// attributed is the count up to which kills have been given to an app.
	attributed int64
}

// countOOMKills reads the container's own count, under cgroup v2 or v1.
func countOOMKills() int64 {
	for _, name := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		text, _ := os.ReadFile(name)
		if _, rest, found := strings.Cut(string(text), "\noom_kill "); found {
			number, _, _ := strings.Cut(rest, "\n")
			count, _ := strconv.ParseInt(number, 10, 64)
			return count
		}
	}
	return 0
}

// OOM is for a command that has ended. It reports whether that, or a child whose
// code it passed on, died of SIGKILL after an OOM kill that no other app has been given.
func (a *App) OOM() bool {
	if a.command == nil || a.command.Wait().Code != 128+int(unix.SIGKILL) {
		return false
	}
	kills := &a.pod.oomKills
	kills.mu.Lock()
	defer kills.mu.Unlock()
	next := max(kills.attributed, a.oomKillsBefore) + 1
	if countOOMKills() < next {
		return false
	}
	kills.attributed = next
	return true
}
