package seccomp

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

func allowAllBut(entries ...specs.LinuxSyscall) *specs.LinuxSeccomp {
	return &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Architectures: nativeFamily().arches(), Syscalls: entries}
}

func deny(name string, errno unix.Errno, conditions ...condition) specs.LinuxSyscall {
	return specs.LinuxSyscall{
		Names: []string{name}, Action: specs.ActErrno, ErrnoRet: new(uint(errno)), Args: conditions,
	}
}

// denyMultiplesOfThree takes about one instruction for each of them.
func denyMultiplesOfThree(count uint64) *specs.LinuxSeccomp {
	entry := deny("getppid", unix.EDOM)
	for i := range count {
		entry.Args = append(entry.Args, equals(0, 3*i))
	}
	return allowAllBut(entry)
}

func TestNoProfileGivesNoFilter(t *testing.T) {
	for _, profile := range []*specs.LinuxSeccomp{nil, {}} {
		if filter, err := Compile(profile); filter != nil || err != nil {
			t.Errorf("%v compiles to %v, %v", profile, filter, err)
		}
	}
}

func TestRefusedProfiles(t *testing.T) {
	const allow = specs.ActAllow
	for want, profile := range map[string]*specs.LinuxSeccomp{
		`defaultAction: unknown action ""`:         {Syscalls: []specs.LinuxSyscall{deny("read", 1)}},
		`defaultAction: cannot be SCMP_ACT_NOTIFY`: {DefaultAction: specs.ActNotify},
		`defaultAction: errno 4096 is above 4095`:  {DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(4096))},
		`unknown architecture "amd64"`:             {DefaultAction: allow, Architectures: []specs.Arch{"amd64"}},
		`unknown flag "LOG"`:                       {DefaultAction: allow, Flags: []specs.LinuxSeccompFlag{"LOG"}},

		`syscalls[1]: unknown action "DENY"`: allowAllBut(deny("read", 1),
			specs.LinuxSyscall{Action: "DENY"}),
		`syscalls[0]: errno 65536 is above 65535`: allowAllBut(specs.LinuxSyscall{
			Action: specs.ActTrace, ErrnoRet: new(uint(65536)),
		}),
		`syscalls[0]: empty syscall name`:                  allowAllBut(deny("", 1)),
		`syscalls[0]: argument index 6 is not from 0 to 5`: allowAllBut(deny("read", 1, equals(6, 0))),
		`syscalls[0]: unknown operator "=="`:               allowAllBut(deny("read", 1, condition{Op: "=="})),
		`instructions, and the kernel takes at most 4096`:  denyMultiplesOfThree(4096),

		`syscalls[0]: SCMP_ACT_NOTIFY needs the libcontainer engine`: allowAllBut(specs.LinuxSyscall{
			Names: []string{"mount"}, Action: specs.ActNotify,
		}),
		`listenerPath needs the libcontainer engine`: {
			DefaultAction: allow, ListenerPath: "agent.sock",
		},
		`WAIT_KILLABLE_RECV needs the libcontainer engine`: {
			DefaultAction: allow, Flags: []specs.LinuxSeccompFlag{specs.LinuxSeccompFlagWaitKillableRecv},
		},
	} {
		_, err := Compile(profile)
		if err == nil || !strings.HasSuffix(err.Error(), want) || errors.Is(err,
			ErrNeedsLibcontainer) != strings.Contains(want, "libcontainer") {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestFlags(t *testing.T) {
	for _, test := range []struct {
		names []specs.LinuxSeccompFlag
		want  uint
	}{
		{nil, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW},
		{[]specs.LinuxSeccompFlag{}, 0},
		{[]specs.LinuxSeccompFlag{"SECCOMP_FILTER_FLAG_TSYNC"}, 0},
		{[]specs.LinuxSeccompFlag{specs.LinuxSeccompFlagLog}, unix.SECCOMP_FILTER_FLAG_LOG},
		{
			[]specs.LinuxSeccompFlag{
				specs.LinuxSeccompFlagLog, specs.LinuxSeccompFlagSpecAllow,
			}, unix.SECCOMP_FILTER_FLAG_LOG | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		},
	} {
		filter, err := Compile(&specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Flags: test.names})
		if err != nil || filter.Flags != test.want {
			t.Errorf("%v compiles to %+v, %v; want flags %#x", test.names, filter, err, test.want)
		}
	}
}

func TestTablesAreSortedAndNumberEachSyscallOnce(t *testing.T) {
	for _, f := range families() {
		if !slices.IsSortedFunc(f.syscalls, func(a, b syscallRow) int { return strings.Compare(a.name, b.name) }) {
			t.Errorf("the table of %s is not sorted", f.abis[0].arch)
		}
		for _, abi := range f.abis {
			names := map[uint32]string{}
			for _, row := range f.syscalls {
				number := row.numbers[abi.column]
				if other, taken := names[number]; taken && number != none {
					t.Errorf("%s numbers both %s and %s %d", abi.arch, other, row.name, number)
				}
				names[number] = row.name
			}
		}
	}
}

// The comparison with runc cannot cover syscalls that libseccomp does not know.
func TestDockerProfileOnNewerSyscalls(t *testing.T) {
	f := nativeFamily()
	program := mustCompile(t, f, dockerProfile(t, defaultCapabilities()))
	for number, want := range map[uint32]verdict{
		unix.SYS_MSEAL:             unix.SECCOMP_RET_ALLOW,
		unix.SYS_REMOVEXATTRAT:     unix.SECCOMP_RET_ALLOW,
		unix.SYS_LSM_SET_SELF_ATTR: unix.SECCOMP_RET_ERRNO | verdict(unix.EPERM),
		unix.SYS_OPEN_TREE_ATTR:    noSuchSyscall,
	} {
		if got, _ := interpret(program, &call{arch: f.abis[0].auditArch, number: number}); got != want {
			t.Errorf("syscall %d: verdict %#x, want %#x", number, got, want)
		}
	}
}

func TestDockerProfileStaysSmall(t *testing.T) {
	const maxLength, maxPath = 300, 28
	for _, f := range families() {
		profile := dockerProfile(t, defaultCapabilities())
		profile.Architectures = f.arches()
		program, longest := mustCompile(t, f, profile), 0
		for _, abi := range f.abis {
			for _, row := range f.syscalls {
				_, steps := interpret(program, &call{arch: abi.auditArch, number: row.numbers[abi.column]})
				longest = max(longest, steps)
			}
		}
		t.Logf("%s: %d instructions, at most %d for one call", f.abis[0].arch, len(program), longest)
		if len(program) > maxLength || longest > maxPath {
			t.Errorf("want at most %d and %d", maxLength, maxPath)
		}
	}
}

func TestCompileLeavesTheProfileAlone(t *testing.T) {
	profile, _ := overlappingProfile(newDice(1), nativeFamily())
	untouched, _ := overlappingProfile(newDice(1), nativeFamily())
	first, second := mustCompile(t, nativeFamily(), profile), mustCompile(t, nativeFamily(), profile)
	if !reflect.DeepEqual(profile, untouched) || !slices.Equal(first, second) {
		t.Error("compiling changed the profile, or gave two programs for it")
	}
}

func BenchmarkCompile(b *testing.B) {
	profile := dockerProfile(b, defaultCapabilities())
	b.ReportAllocs()
	for b.Loop() {
		mustCompile(b, nativeFamily(), profile)
	}
}
