//go:build seccomp && cgo

package seccomp

import (
	"fmt"
	"math"
	"slices"
	"testing"
	_ "unsafe" // for go:linkname

	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// runc exports only a function that loads its filter into the caller. These are
// the steps before that, so the oracle is runc's own code and not our reading of it.

//go:linkname runcAction github.com/opencontainers/runc/libcontainer/seccomp.getAction
func runcAction(configs.Action, *uint) (libseccomp.ScmpAction, error)

//go:linkname runcAddRule github.com/opencontainers/runc/libcontainer/seccomp.matchCall
func runcAddRule(*libseccomp.ScmpFilter, *configs.Syscall, libseccomp.ScmpAction) error

//go:linkname runcExport github.com/opencontainers/runc/libcontainer/seccomp/patchbpf.enosysPatchFilter
func runcExport(*configs.Seccomp, *libseccomp.ScmpFilter) ([]unix.SockFilter, error)

// runcProgram returns libseccomp's exported program behind runc's ENOSYS check.
func runcProgram(t testing.TB, profile *specs.LinuxSeccomp) []unix.SockFilter {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("runc: %v", err)
		}
	}
	logrus.SetLevel(logrus.ErrorLevel)
	config, err := specconv.SetupSeccomp(profile)
	check(err)
	fallback, err := runcAction(config.DefaultAction, config.DefaultErrnoRet)
	check(err)
	filter, err := libseccomp.NewFilter(fallback)
	check(err)
	defer filter.Release()
	for _, name := range config.Architectures {
		arch, err := libseccomp.GetArchFromString(name)
		check(err)
		check(filter.AddArch(arch))
	}
	const runcTreeThreshold, binaryTree = 32, 2
	if len(config.Syscalls) > runcTreeThreshold {
		check(filter.SetOptimize(binaryTree))
	}
	for _, rule := range config.Syscalls {
		check(runcAddRule(filter, rule, fallback))
	}
	program, err := runcExport(config, filter)
	check(err)
	return program
}

// withoutNewerSyscalls drops the names that the installed libseccomp is too old to know.
func withoutNewerSyscalls(profile *specs.LinuxSeccomp) *specs.LinuxSeccomp {
	for i := range profile.Syscalls {
		profile.Syscalls[i].Names = slices.DeleteFunc(profile.Syscalls[i].Names, func(name string) bool {
			_, err := libseccomp.GetSyscallFromName(name)
			return err != nil
		})
	}
	return profile
}

// everyNumber covers each ABI's table, ARM's private calls, and the edges of the
// ranges that the sign and x32 bits make.
func everyNumber() []uint32 {
	var numbers []uint32
	for n := range uint32(600) {
		numbers = append(numbers, n, x32+n)
	}
	for n := range uint32(9) {
		numbers = append(numbers, 0xf0000+n, x32-1-n, 1<<31-4+n, 3<<30-4+n, math.MaxUint32-n)
	}
	return numbers
}

// compareWithRunc returns how many calls it tried.
func compareWithRunc(t testing.TB, f family, profile *specs.LinuxSeccomp) (calls int) {
	t.Helper()
	ours, theirs := mustCompile(t, f, profile), runcProgram(t, profile)
	compare := func(c call) {
		calls++
		got, _ := interpret(ours, &c)
		if want, _ := interpret(theirs, &c); got != want {
			t.Fatalf("%v: verdict %#x, and runc's is %#x; %s", c, got, want, describe(f, profile, c))
		}
	}
	const ones = math.MaxUint64
	for _, arch := range []uint32{f.abis[0].auditArch, f.abis[1].auditArch, unix.AUDIT_ARCH_RISCV64} {
		for _, number := range everyNumber() {
			compare(call{arch, number, [argumentCount]uint64{}})
			compare(call{arch, number, [argumentCount]uint64{ones, ones, ones, ones, ones, ones}})
		}
	}
	byName := map[string][]specs.LinuxSyscall{}
	for _, e := range profile.Syscalls {
		for _, name := range e.Names {
			byName[name] = append(byName[name], e)
		}
	}
	for i := range f.syscalls {
		row := &f.syscalls[i]
		if byName[row.name] == nil {
			continue
		}
		for _, args := range boundaryArguments(newDice(0), byName[row.name]) {
			for _, abi := range f.abis {
				compare(call{abi.auditArch, row.numbers[abi.column], args})
			}
			if row.x86Route != direct {
				for args[0] = range uint64(26) {
					compare(call{f.abis[1].auditArch, row.x86Route.multiplexer(), args})
				}
			}
		}
	}
	return calls
}

func TestDockerProfileMatchesRunc(t *testing.T) {
	for name, capabilities := range map[string][]string{
		"none":    nil,
		"default": defaultCapabilities(),
		"admin":   append(defaultCapabilities(), "CAP_SYS_ADMIN"),
		"many": append(defaultCapabilities(), "CAP_SYS_PTRACE", "CAP_SYS_TIME", "CAP_SYS_NICE", "CAP_SYS_BOOT",
			"CAP_SYS_MODULE", "CAP_SYS_RAWIO", "CAP_SYS_PACCT", "CAP_DAC_READ_SEARCH", "CAP_SYSLOG", "CAP_BPF",
			"CAP_PERFMON"),
	} {
		for _, f := range families() {
			t.Run(name+"/"+string(f.abis[0].arch), func(t *testing.T) {
				profile := withoutNewerSyscalls(dockerProfile(t, capabilities))
				profile.Architectures = f.arches()
				t.Logf("%d calls", compareWithRunc(t, f, profile))
				profile.Architectures = f.arches()[:1]
				compareWithRunc(t, f, profile)
			})
		}
	}
}

// libseccompSafeProfile keeps out of the corners in which libseccomp 2.5.4 is
// wrong or has no clear answer. TestRandomRulesMeanWhatTheySay covers those.
//
//   - If the rule with the fewest conditions names a syscall that an ABI lacks, it
//     can leave out the load of the syscall number, and then no rule matches. A
//     plain rule for read prevents that.
//   - It merges one syscall's alternatives into a tree, which gives wrong verdicts when
//     they compare by order. So alternatives here test for equality.
//   - Where rules with conditions overlap and disagree, the shape of that tree decides.
//   - It refuses two rules for a multiplexed syscall that disagree, even if their
//     first arguments tell them apart.
func libseccompSafeProfile(d dice, f family) *specs.LinuxSeccomp {
	profile := d.profile(f)
	// On the other family's machine, runc would not imply this ABI.
	if f.abis[0] != nativeFamily().abis[0] || d.IntN(2) == 0 {
		profile.Architectures = append(profile.Architectures, f.abis[0].arch)
	}
	profile.Syscalls = []specs.LinuxSyscall{{Names: []string{"read"}, Action: specs.ActErrno, ErrnoRet: new(uint(99))}}
	usual := d.entry()
	usual.Names = []string{"no_such_syscall"}
	share, length := pick(d, 0.005, 0.05, 0.5, 0.95), pick(d, 3, 100, len(f.syscalls), len(f.syscalls))
	conditional := 0
	for _, i := range d.Perm(len(f.syscalls))[:length] {
		name := f.syscalls[i].name
		add := func(e specs.LinuxSyscall, conditions ...condition) {
			e.Names, e.Args = []string{name}, conditions
			profile.Syscalls = append(profile.Syscalls, e)
		}
		// libseccomp's filter may hold other ABIs with multiplexers, whatever the family.
		x86Row := x86Family().row(name)
		multiplexed := x86Row != nil && x86Row.x86Route != direct
		switch shape := d.IntN(6); {
		case d.Float64() > share || name == "read":
		case conditional >= 12 || name == "socketcall" || name == "ipc":
			usual.Names = append(usual.Names, name)
		case shape == 0 && !multiplexed:
			add(d.entry())
			add(d.entry())
		case shape == 1:
			conditional++
			add(d.entry(), d.condition(d.IntN(argumentCount)))
		case shape == 2:
			conditional++
			var conditions []condition
			for _, argument := range d.Perm(argumentCount)[:2+d.IntN(argumentCount-1)] {
				conditions = append(conditions, d.condition(argument))
			}
			add(d.entry(), conditions...)
		case shape == 3:
			conditional++
			argument := uint(d.IntN(argumentCount))
			add(d.entry(), equals(argument, d.value()), equals(argument, d.value()),
				equals(uint(d.IntN(argumentCount)), d.value()))
		case shape == 4 && !multiplexed:
			conditional++
			argument, first := uint(d.IntN(argumentCount)), d.value()
			for i := range uint64(3) {
				add(d.entry(), equals(argument, first+i))
			}
		case shape == 5 && !multiplexed:
			conditional++
			add(d.entry(), equals(0, 1))
			add(d.entry())
			add(d.entry(), equals(0, 2))
		}
	}
	profile.Syscalls = append(profile.Syscalls, usual)
	return withoutNewerSyscalls(profile)
}

func TestRandomProfilesMatchRunc(t *testing.T) {
	for seed := range uint64(150) {
		for _, f := range families() {
			t.Run(fmt.Sprint(f.abis[0].arch, "/", seed), func(t *testing.T) {
				compareWithRunc(t, f, libseccompSafeProfile(newDice(seed), f))
			})
		}
	}
}

func TestProfilesThatNameAlmostNothingMatchRunc(t *testing.T) {
	for _, names := range [][]string{nil, {"read"}, {"write"}, {"socket"}, {"io_setup"}, {"restart_syscall"}} {
		for _, f := range families() {
			for _, arches := range [][]specs.Arch{f.arches(), f.arches()[:1]} {
				for _, errno := range []uint{uint(unix.EPERM), uint(unix.ENOSYS)} {
					compareWithRunc(t, f, &specs.LinuxSeccomp{
						DefaultAction: specs.ActErrno, DefaultErrnoRet: &errno, Architectures: arches,
						Syscalls: []specs.LinuxSyscall{{Names: names, Action: specs.ActAllow}},
					})
				}
			}
		}
	}
}

// describe shows the part of a profile that bears on a call.
func describe(f family, profile *specs.LinuxSeccomp, c call) string {
	text := fmt.Sprintf("default %s for %v", profile.DefaultAction, profile.Architectures)
	for _, abi := range f.abis {
		for _, e := range profile.Syscalls {
			for _, name := range e.Names {
				if row := f.row(name); row != nil && abi.auditArch == c.arch && row.numbers[abi.column] == c.number {
					text += fmt.Sprintf("\n%s: %s if %#v", name, e.Action, e.Args)
				}
			}
		}
	}
	return text
}

func BenchmarkLoadRuncProgram(b *testing.B) {
	benchmarkLoad(b, &Filter{
		Program: runcProgram(b, dockerProfile(b, defaultCapabilities())), Flags: unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW,
	})
}
