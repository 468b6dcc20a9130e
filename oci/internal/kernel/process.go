package kernel

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// StartTime is in clock ticks since boot, and tells two holders of a pid apart.
// libcontainer's reader of it mounts a procfs of its own, and a second one for a process that is gone.
func StartTime(pid int) (ticks uint64, ended bool, err error) {
	name := "/proc/" + strconv.Itoa(pid) + "/stat"
	stat, err := os.ReadFile(name)
	if err != nil {
		return 0, true, err
	}
	// The name, in brackets, may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const state, threads, startTime = 0, 17, 19
	if len(fields) <= startTime {
		return 0, true, fmt.Errorf("%s has too few fields", name)
	}
	ticks, err = strconv.ParseUint(string(fields[startTime]), 10, 64)
	// A process whose first thread has ended looks like a zombie too.
	count, _ := strconv.Atoi(string(fields[threads]))
	return ticks, (fields[state][0] == 'Z' || fields[state][0] == 'X') && count <= 1, err
}
