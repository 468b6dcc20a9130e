package podtest

import (
	"errors"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// BlockSyscall has a syscall fail, as on an old kernel or under an old seccomp
// profile, for this test's goroutine and the processes that it starts from now on.
func BlockSyscall(t testing.TB, number uint32, errno unix.Errno) {
	t.Helper()
	loadFilter(t, unix.SECCOMP_RET_ERRNO|uint32(errno), 0, Syscall{Number: number})
}

// A Syscall stands for all its calls, or for those whose first argument is Operation.
type Syscall struct{ Number, Operation uint32 }

// HoldSyscalls stops those same processes before each of these syscalls, for as
// long as inspect takes. It can so see a state that lasts for a microsecond.
// Holding a call that Go makes itself, such as execve or any prctl, can deadlock the test.
func HoldSyscalls(t testing.TB, inspect func(pid int), calls ...Syscall) {
	t.Helper()
	listener := loadFilter(t, unix.SECCOMP_RET_USER_NOTIF, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, calls...)
	go func() {
		defer func() { _ = unix.Close(int(listener)) }()
		for {
			// The listener hangs up once the filter's last user has ended.
			ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
			if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
				continue
			} else if ready[0].Revents&unix.POLLIN == 0 {
				return
			}
			var held struct {
				id  uint64
				pid uint32
				_   [68]byte
			}
			if _, _, errno := unix.Syscall(
				unix.SYS_IOCTL,
				listener,
				unix.SECCOMP_IOCTL_NOTIF_RECV,
				uintptr(unsafe.Pointer(&held)),
			); errno != 0 {
				continue
			}
			inspect(int(held.pid))
			answer := struct {
				id    uint64
				_     [12]byte
				flags uint32
			}{id: held.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			_, _, _ = unix.Syscall(
				unix.SYS_IOCTL,
				listener,
				unix.SECCOMP_IOCTL_NOTIF_SEND,
				uintptr(unsafe.Pointer(&answer)),
			)
		}
	}()
}

func loadFilter(t testing.TB, verdict uint32, flags uintptr, calls ...Syscall) (listener uintptr) {
	t.Helper()
	// The thread ends with the test, since it is never unlocked.
	runtime.LockOSThread()
	const load, compare, firstArgument = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, 16
	var filter []unix.SockFilter
	for _, call := range calls {
		rule := []unix.SockFilter{{Code: unix.BPF_RET, K: verdict}}
		if call.Operation != 0 {
			rule = append(
				[]unix.SockFilter{{Code: load, K: firstArgument}, {Code: compare, K: call.Operation, Jf: 1}},
				rule...)
		}
		filter = append(
			filter,
			unix.SockFilter{Code: load},
			unix.SockFilter{Code: compare, K: call.Number, Jf: uint8(len(rule))},
		)
		filter = append(filter, rule...)
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(
		unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER,
		flags,
		uintptr(unsafe.Pointer(program)),
	)
	if errno != 0 {
		t.Fatalf("load a seccomp filter: %v", errno)
	}
	return listener
}
