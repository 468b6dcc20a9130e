package podtest

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// stickVariable makes the test binary the tracer of the process that it names.
const stickVariable = "PODTEST_STICK"

// Stick makes a process stop answering, as a deadlock would. Unlike after SIGSTOP,
// only SIGKILL has any effect on it. It runs again once release is called.
func Stick(t testing.TB, pid int) (release func()) {
	t.Helper()
	tracer := exec.Command("/proc/self/exe")
	tracer.Env = append(os.Environ(), stickVariable+"="+strconv.Itoa(pid))
	out, err := tracer.StdoutPipe()
	if err == nil {
		err = tracer.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	release = sync.OnceFunc(func() {
		_ = tracer.Process.Kill()
		_ = tracer.Wait()
	})
	t.Cleanup(release)
	if answer, _ := bufio.NewReader(out).ReadString('\n'); answer != "stuck\n" {
		t.Fatalf("trace process %d: %s", pid, answer)
	}
	return release
}

func init() {
	pid := os.Getenv(stickVariable)
	if pid == "" {
		return
	}
	runtime.LockOSThread()
	if err := stopThreads(pid); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println("stuck")
	// The real parent hears of the process's death only once its tracer has.
	for {
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			os.Exit(0)
		}
	}
}

// stopThreads looks again until it finds no new thread.
func stopThreads(pid string) error {
	stopped := map[int]bool{}
	for count := -1; count < len(stopped); {
		count = len(stopped)
		threads, err := os.ReadDir("/proc/" + pid + "/task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if stopped[id] || unix.PtraceSeize(id) != nil {
				continue
			}
			stopped[id] = true
			_ = unix.PtraceInterrupt(id)
			_, _ = unix.Wait4(id, nil, unix.WALL, nil)
		}
	}
	if len(stopped) == 0 {
		return errors.New("ptrace is not allowed")
	}
	return nil
}
