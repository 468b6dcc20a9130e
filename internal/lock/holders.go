package lock

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Holders returns the pids of the other processes that have taken a byte of any of the files.
// The kernel names no owner for such a lock, so this reads all of /proc, and is slow.
func Holders(names ...string) []int {
	var files []os.FileInfo
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			files = append(files, info)
		}
	}
	if len(files) == 0 {
		return nil
	}
	var holders []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && pid != os.Getpid() && holds(pid, files) {
			holders = append(holders, pid)
		}
	}
	// A child has copies of its parent's locks between its fork and its exec.
	const execTime = 50 * time.Millisecond
	time.Sleep(execTime)
	return slices.DeleteFunc(holders, func(pid int) bool { return !holds(pid, files) })
}

func holds(pid int, files []os.FileInfo) bool {
	process := "/proc/" + strconv.Itoa(pid)
	descriptors, _ := os.ReadDir(process + "/fd")
	for _, fd := range descriptors {
		// Only a file of the right name is looked at, since a stat on a dead network mount would hang.
		path := process + "/fd/" + fd.Name()
		target, _ := os.Readlink(path)
		isOpen := slices.ContainsFunc(files, func(file os.FileInfo) bool {
			if filepath.Base(target) != file.Name() {
				return false
			}
			info, err := os.Stat(path)
			return err == nil && os.SameFile(info, file)
		})
		if !isOpen {
			continue
		}
		// The kernel lists the locks of an open file in lines such as "lock: 1: OFDLCK ADVISORY  WRITE ...".
		details, _ := os.ReadFile(process + "/fdinfo/" + fd.Name())
		if strings.Contains(string(details), " WRITE ") {
			return true
		}
	}
	return false
}

// Signal sends a signal to each of the holders, and ignores those that have ended.
func Signal(holders []int, signal unix.Signal) {
	for _, pid := range holders {
		_ = unix.Kill(pid, signal)
	}
}
