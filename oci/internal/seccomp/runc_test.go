//go:build seccomp && cgo

package seccomp

import (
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
func runcProgram(t failer, profile *specs.LinuxSeccomp) []unix.SockFilter {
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

// boundaries returns the values at which a condition could change its mind.
func boundaries(c condition) []uint64 {
	var values []uint64
	centre := c.Value
	if c.Op == specs.OpMaskedEqual {
		centre = c.ValueTwo & c.Value
		values = append(values, c.ValueTwo, centre|^c.Value)
		for bit := range 64 {
			if c.Value>>bit&1 == 1 && (bit == 0 || c.Value>>(bit-1)&1 == 0 || bit == 32) {
				values = append(values, centre^1<<bit)
			}
		}
	}
	for _, high := range []uint64{0, 1 << 32, math.MaxUint64 &^ math.MaxUint32} {
		values = append(values, centre+high-1, centre+high, centre+high+1)
	}
	return append(values, 0, centre&math.MaxUint32, centre|math.MaxUint32, centre&^math.MaxUint32, math.MaxUint64)
}

// boundaryArguments tries every combination of boundaries for each entry's first
// two conditions, while its others stay at one of theirs.
func boundaryArguments(entries []specs.LinuxSyscall) [][argumentCount]uint64 {
	all := [][argumentCount]uint64{{}}
	for _, e := range entries {
		combinations := [][argumentCount]uint64{{}}
		for i, c := range e.Args {
			values := boundaries(c)
			var next [][argumentCount]uint64
			for j, args := range combinations {
				if i >= 2 {
					args[c.Index] = values[j*7%len(values)]
					next = append(next, args)
					continue
				}
				for _, value := range values {
					args[c.Index] = value
					next = append(next, args)
				}
			}
			combinations = next
			all = append(all, next...)
		}
	}
	return all
}

// compareWithRunc returns how many calls it tried.
func compareWithRunc(t failer, f family, profile *specs.LinuxSeccomp) (calls int) {
	t.Helper()
	ours, theirs := mustCompile(t, f, profile), runcProgram(t, profile)
	compare := func(c call) {
		calls++
		got, _ := interpret(ours, &c)
		if want, _ := interpret(theirs, &c); got != want {
			t.Fatalf("%v: verdict %#x, and runc's is %#x", c, got, want)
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
		for _, args := range boundaryArguments(byName[row.name]) {
			for _, abi := range f.abis {
				compare(call{abi.auditArch, row.numbers[abi.column], args})
			}
			if multiplexer, _, ok := x86Multiplexer(row.name); ok {
				for args[0] = range uint64(26) {
					compare(call{f.abis[1].auditArch, multiplexer, args})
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
			"CAP_SYS_MODULE", "CAP_SYS_RAWIO", "CAP_SYS_PACCT", "CAP_DAC_READ_SEARCH", "CAP_SYSLOG", "CAP_BPF", "CAP_PERFMON"),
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
