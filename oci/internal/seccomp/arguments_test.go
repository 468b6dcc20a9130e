package seccomp

import (
	"math"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// plainReading judges a call straight from the entries that name its syscall.
func plainReading(t *testing.T, entries []specs.LinuxSyscall, fallback verdict, args [argumentCount]uint64,
	bits uint64) verdict {
	var matches []verdict
	for _, e := range entries {
		v, err := parseVerdict(e.Action, e.ErrnoRet)
		if err != nil {
			t.Fatal(err)
		}
		held, tested := 0, map[uint]bool{}
		for _, c := range e.Args {
			tested[c.Index] = true
			if holds(c, args[c.Index], bits) {
				held++
			}
		}
		switch {
		case v == fallback:
		case len(e.Args) == 0:
			return v
		case held == len(e.Args), held > 0 && len(tested) < len(e.Args):
			matches = append(matches, v)
		}
	}
	for _, action := range []verdict{
		unix.SECCOMP_RET_KILL_PROCESS, unix.SECCOMP_RET_KILL_THREAD, unix.SECCOMP_RET_TRAP,
		unix.SECCOMP_RET_ERRNO, unix.SECCOMP_RET_TRACE, unix.SECCOMP_RET_LOG, unix.SECCOMP_RET_ALLOW,
	} {
		for _, v := range matches {
			if v&^unix.SECCOMP_RET_DATA == action {
				return v
			}
		}
	}
	return fallback
}

// overlappingProfile piles rules of any shape on a few syscalls, grouped by name.
func overlappingProfile(d dice, f family) (*specs.LinuxSeccomp, map[string][]specs.LinuxSyscall) {
	profile := d.profile(f)
	profile.Architectures = f.arches()
	byName := map[string][]specs.LinuxSyscall{}
	names := []string{"read", "getppid", "ioctl", "futex", "clone3", "close", "dup", "kill"}[:1+d.IntN(8)]
	for range pick(d, 2, 8, 30, 120) {
		e := d.entry()
		e.Names = []string{pick(d, names...)}
		for range pick(d, 1, 1, 1, 2, 3, d.IntN(7)) {
			e.Args = append(e.Args, d.condition(pick(d, 0, 0, d.IntN(argumentCount))))
		}
		profile.Syscalls = append(profile.Syscalls, e)
		byName[e.Names[0]] = append(byName[e.Names[0]], e)
	}
	return profile, byName
}

func TestRandomRulesMeanWhatTheySay(t *testing.T) {
	longJumps := 0
	for seed := range uint64(150) {
		f := families()[seed%2]
		profile, byName := overlappingProfile(newDice(seed), f)
		program := mustCompile(t, f, profile)
		if slices.ContainsFunc(program, func(in unix.SockFilter) bool {
			return in.Code == opJump && in.K > math.MaxUint8
		}) {
			longJumps++
		}
		fallback, err := parseVerdict(profile.DefaultAction, profile.DefaultErrnoRet)
		if err != nil {
			t.Fatal(err)
		}
		for name, entries := range byName {
			for _, args := range boundaryArguments(newDice(seed), entries) {
				for _, abi := range f.abis {
					bits := uint64(math.MaxUint32)
					if abi.wide {
						bits = math.MaxUint64
					}
					c := call{abi.auditArch, f.row(name).numbers[abi.column], args}
					got, _ := interpret(program, &c)
					if want := plainReading(t, entries, fallback, args, bits); got != want {
						t.Fatalf("seed %d: %v: verdict %#x, want %#x", seed, c, got, want)
					}
				}
			}
		}
	}
	if longJumps == 0 {
		t.Error("no profile was long enough to need a long jump")
	}
}

// Each pair of distances puts the targets of one branch at the edge of its reach.
func TestBranchesReachAtEveryDistance(t *testing.T) {
	distances := []int{0, 1, 252, 253, 254, 255, 256, 257, 600}
	for _, near := range distances {
		for _, gap := range distances {
			for _, swap := range []bool{false, true} {
				a := newAssembler()
				filler := verdict(100)
				pad := func(count int) {
					for range count {
						filler++
						a.give(filler)
					}
				}
				then, wantThen := a.give(1), verdict(1)
				pad(gap)
				otherwise, wantOtherwise := a.branch(opJumpIfAtLeast, 0, a.give(2), a.give(3)), verdict(2)
				pad(near)
				if swap {
					then, otherwise, wantThen, wantOtherwise = otherwise, then, wantOtherwise, wantThen
				}
				program := a.finish(a.load(numberOffset, a.branch(opJumpIfEqual, 7, then, otherwise)))
				gotThen, _ := interpret(program, &call{number: 7})
				gotOtherwise, _ := interpret(program, &call{number: 8})
				if gotThen != wantThen || gotOtherwise != wantOtherwise {
					t.Errorf("near %d, gap %d, swap %t: verdicts %d and %d", near, gap, swap, gotThen, gotOtherwise)
				}
			}
		}
	}
}
