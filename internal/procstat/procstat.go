// Package procstat reads /proc/PID/stat. libcontainer's reader of that file mounts a procfs
// of its own, and a second one for a process that is gone.
package procstat

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// Stat is what the kernel says of one process.
type Stat struct {
	Pid, Parent, Group, Session int
	// StartTime is in clock ticks since boot. It tells two holders of a pid apart.
	StartTime uint64
	// Ticks is the CPU time of the process and of the children that it has reaped.
	Ticks         uint64
	ResidentPages uint64
	// Exiting says that the process's first thread has begun to end, and Ended that all of
	// its threads have ended.
	Exiting, Ended bool
}

// The fields' numbers in proc_pid_stat(5).
const (
	stateField     = 3
	parentField    = 4
	groupField     = 5
	sessionField   = 6
	flagsField     = 9
	userTimeField  = 14 // The system time and the children's two times follow.
	threadsField   = 20
	startTimeField = 22
	residentField  = 24

	exitingFlag = 4 // PF_EXITING
)

// Read fails for a process that has been reaped.
func Read(pid int) (Stat, error) {
	name := "/proc/" + strconv.Itoa(pid) + "/stat"
	text, err := os.ReadFile(name)
	if err != nil {
		return Stat{}, err
	}
	// The second field is the process's name, in brackets, and may hold anything.
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) <= residentField-stateField {
		return Stat{}, fmt.Errorf("%s has too few fields", name)
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(string(fields[field-stateField]), 10, 64)
		return n
	}
	var ticks uint64
	for i := range 4 {
		ticks += number(userTimeField + i)
	}
	state := fields[0][0]
	return Stat{
		Pid:           pid,
		Parent:        int(number(parentField)),
		Group:         int(number(groupField)),
		Session:       int(number(sessionField)),
		StartTime:     number(startTimeField),
		Ticks:         ticks,
		ResidentPages: number(residentField),
		Exiting:       number(flagsField)&exitingFlag != 0,
		// A process whose first thread has ended looks like a zombie too.
		Ended: (state == 'Z' || state == 'X') && number(threadsField) <= 1,
	}, nil
}
