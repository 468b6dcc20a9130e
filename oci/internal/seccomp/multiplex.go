package seccomp

import "github.com/opencontainers/runtime-spec/specs-go"

// The syscalls through which 32-bit x86 reaches sockets and System V IPC.
const (
	x86Socketcall = 102
	x86IPC        = 117
)

// x86Multiplexer returns the syscall that also performs the named one, and the
// first argument that selects it there: linux/net.h and linux/ipc.h list them.
func x86Multiplexer(name string) (number uint32, selector uint64, ok bool) {
	for i, call := range [...]string{
		"socket", "bind", "connect", "listen", "accept", "getsockname", "getpeername",
		"socketpair", "send", "recv", "sendto", "recvfrom", "shutdown", "setsockopt",
		"getsockopt", "sendmsg", "recvmsg", "accept4", "recvmmsg", "sendmmsg",
	} {
		if call == name {
			return x86Socketcall, uint64(i + 1), true
		}
	}
	for tens, calls := range [...][4]string{
		{"semop", "semget", "semctl", "semtimedop"},
		{"msgsnd", "msgrcv", "msgget", "msgctl"},
		{"shmat", "shmdt", "shmget", "shmctl"},
	} {
		for i, call := range calls {
			if call == name {
				return x86IPC, uint64(10*tens + i + 1), true
			}
		}
	}
	return 0, 0, false
}

// multiplexed restates a rule for the multiplexer. The call's own arguments are
// out of BPF's reach there; as in libseccomp, the selector takes the place of a
// condition on the first, and the other conditions stay as they are.
func (r rule) multiplexed(selector uint64) rule {
	conditions := []condition{{Index: 0, Op: specs.OpEqualTo, Value: selector}}
	for _, c := range r.conditions {
		if c.Index != 0 {
			conditions = append(conditions, c)
		}
	}
	return rule{verdict: r.verdict, conditions: conditions}
}
