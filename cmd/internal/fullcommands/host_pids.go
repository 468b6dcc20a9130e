package fullcommands

import (
	"os"
	"strconv"
	"strings"

	"podinit/internal/procstat"
)

// hostPidsUnder maps the pids that a pod's PID 1 knows its descendants by to those that this process sees.
func hostPidsUnder(initPid int) map[int]int {
	level := len(nestedPids(initPid)) - 1
	if level < 0 {
		return nil
	}
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if stat, err := procstat.Read(pid); err == nil {
			children[stat.Parent] = append(children[stat.Parent], pid)
		}
	}
	hostPids := map[int]int{}
	for queue := children[initPid]; len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		if nested := nestedPids(pid); len(nested) > level {
			hostPids[nested[level]] = pid
		}
		queue = append(queue, children[pid]...)
		delete(children, pid)
	}
	return hostPids
}

// nestedPids returns a process's pid in each of its pid namespaces, from this process's inwards.
func nestedPids(pid int) (pids []int) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	for _, field := range strings.Fields(line) {
		number, _ := strconv.Atoi(field)
		pids = append(pids, number)
	}
	return pids
}
