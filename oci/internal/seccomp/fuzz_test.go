package seccomp

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// FuzzProfile holds that a compiled profile ends for every call, and gives the
// default to each call that it does not name.
func FuzzProfile(f *testing.F) {
	for seed := range uint64(5) {
		text, err := json.Marshal(newDice(seed).profile(x86Family()))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text, seed)
	}
	f.Fuzz(func(t *testing.T, text []byte, argument uint64) {
		var profile specs.LinuxSeccomp
		if json.Unmarshal(text, &profile) != nil {
			return
		}
		filter, err := compileFor(x86Family(), &profile)
		if err != nil {
			return
		}
		fallback, _ := parseVerdict(profile.DefaultAction, profile.DefaultErrnoRet)
		for number, name := range []string{"read", "write", "open", "close"} {
			got, _ := interpret(filter.Program, &call{
				unix.AUDIT_ARCH_X86_64, uint32(number), [argumentCount]uint64{argument, ^argument},
			})
			named := slices.ContainsFunc(profile.Syscalls,
				func(s specs.LinuxSyscall) bool { return slices.Contains(s.Names, name) })
			if !named && got != fallback && got != noSuchSyscall {
				t.Fatalf("%s gets %#x, want %#x", name, got, fallback)
			}
		}
	})
}
