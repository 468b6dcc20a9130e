package rootless

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/procstat"
)

// A veth pair can join two network namespaces only if one user namespace owns both. So while a state root has a
// shared network, its commands join the user namespace that this is in. They find it by the processes that are listed
// in sharersDir, each as a symlink from its pid to its birth.
const sharersDir = "userns"

// birth tells a process from every other that has had its pid. It is empty for one that has ended.
func birth(pid int) string {
	stat, err := procstat.Read(pid)
	if err != nil || stat.Ended {
		return ""
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Sprintf("%s-%d", strings.TrimSpace(string(boot)), stat.StartTime)
}

// Share has later commands of the state root join the user namespace of a process, for as long as that lives.
// It does nothing for the real root.
func Share(root string, pid int) {
	born := birth(pid)
	if born == "" || !Inside() {
		return
	}
	entry := filepath.Join(root, sharersDir, strconv.Itoa(pid))
	if known, _ := os.Readlink(entry); known == born {
		return
	}
	_ = os.Mkdir(filepath.Dir(entry), 0o700)
	_ = os.Remove(entry)
	_ = os.Symlink(born, entry)
}

// ForgetEnded removes from the list the processes that have ended.
func ForgetEnded(root string) { liveSharers(root) }

// Inside reports whether this process is in an ordinary user's namespace. Unlike Begun, it holds for the children of
// the process that called Enter.
func Inside() bool {
	ids, _ := os.ReadFile("/proc/self/uid_map")
	fields := strings.Fields(string(ids))
	return len(fields) > 1 && fields[1] != "0"
}

// liveSharers removes the entries of those that have ended.
func liveSharers(root string) (pids []int) {
	dir := filepath.Join(root, sharersDir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		born, _ := os.Readlink(filepath.Join(dir, entry.Name()))
		if born != "" && born == birth(pid) {
			pids = append(pids, pid)
		} else {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return pids
}

// sharedNamespace opens the user namespace that is to be joined, for an exec to inherit. It returns -1 if there is none.
func sharedNamespace(root string) int {
	for _, pid := range liveSharers(root) {
		if fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/ns/user", unix.O_RDONLY, 0); err == nil {
			return fd
		}
	}
	return -1
}

// gateVariable holds, across the exec that enters the namespace, a locked descriptor of sharersDir.
const gateVariable = "_PODINIT_ROOTLESS_GATE"

const gateTimeout = 5 * time.Second

// closeGate keeps other commands that may make a network waiting until this one is listed, so that two of them do not
// each make a user namespace. It returns what to add to the environment.
func closeGate(root string) []string {
	dir := filepath.Join(root, sharersDir)
	if root == "" || os.MkdirAll(dir, 0o700) != nil {
		return nil
	}
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	// A command that has been suspended at the gate must not hold up all others.
	deadline := time.Now().Add(gateTimeout)
	for unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil && time.Now().Before(deadline) {
		time.Sleep(2 * time.Millisecond)
	}
	return []string{gateVariable + "=" + strconv.Itoa(fd)}
}

// openGate follows the exec.
func openGate(root string, entered bool) {
	fd, err := strconv.Atoi(os.Getenv(gateVariable))
	if err != nil {
		return
	}
	_ = os.Unsetenv(gateVariable)
	if entered {
		Share(root, os.Getpid())
	}
	_ = unix.Flock(fd, unix.LOCK_UN)
	_ = unix.Close(fd)
}
