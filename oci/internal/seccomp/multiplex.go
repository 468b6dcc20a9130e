package seccomp

import "github.com/opencontainers/runtime-spec/specs-go"

// route is a second way to make a call on 32-bit x86: a multiplexer's syscall
// number, and in the low byte the first argument that selects the call there.
type route uint16

const (
	direct     route = 0
	socketcall route = 102 << 8
	ipc        route = 117 << 8
)

func (r route) multiplexer() uint32 { return uint32(r >> 8) }
func (r route) selector() uint64    { return uint64(r & 0xff) }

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
