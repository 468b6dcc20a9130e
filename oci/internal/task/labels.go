package task

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
	"podinit/oci/internal/spawn"
)

// Unconfined is AppArmor's name for no profile.
const Unconfined = "unconfined"

// HasAppArmor reports whether the kernel enforces AppArmor's profiles.
func HasAppArmor() bool {
	enabled, _ := os.ReadFile("/sys/module/apparmor/parameters/enabled")
	return strings.HasPrefix(string(enabled), "Y")
}

// HasSELinux reports whether SELinux has a policy. Until it has, the kernel takes any label and ignores it.
func HasSELinux() bool {
	var fs unix.Statfs_t
	if unix.Statfs("/sys/fs/selinux", &fs) != nil || uint32(fs.Type) != unix.SELINUX_MAGIC {
		return false
	}
	own, _ := os.ReadFile("/proc/self/attr/current")
	return strings.Contains(string(own), ":")
}

// CheckLabels refuses a label that this host would not enforce. It drops "unconfined" where all processes are so.
func CheckLabels(p *specs.Process) error {
	if strings.ContainsAny(p.ApparmorProfile+p.SelinuxLabel, "\x00\n") {
		return errors.New("process: apparmorProfile and selinuxLabel cannot hold a NUL character or a line break")
	}
	if p.ApparmorProfile != "" && !HasAppArmor() {
		if p.ApparmorProfile != Unconfined {
			return fmt.Errorf("process.apparmorProfile is %q, and this host has no AppArmor", p.ApparmorProfile)
		}
		p.ApparmorProfile = ""
	}
	if p.SelinuxLabel != "" && !HasSELinux() {
		return fmt.Errorf("process.selinuxLabel is %q, and this host has no SELinux policy", p.SelinuxLabel)
	}
	return nil
}

// SetLabels has the child's program run under the process's AppArmor profile and SELinux label. They take
// effect at the exec, so no profile has to allow the steps between. It must come before SetOOMScore.
func SetLabels(plan *spawn.Plan, proc mount.Handle, p *specs.Process) {
	if name := p.ApparmorProfile; name != "" {
		label := "take the AppArmor profile " + name + ", which must be loaded"
		WriteFile(plan, label, int(proc), "thread-self/attr/apparmor/exec", "exec "+name)
	}
	if context := p.SelinuxLabel; context != "" {
		label := "take the SELinux label " + context + ", which the policy must allow"
		WriteFile(plan, label, int(proc), "thread-self/attr/exec", context)
		WriteFile(plan, label, int(proc), "thread-self/attr/keycreate", context)
	}
}

// WriteFile adds the steps that write text to a file, whose name starts at dir. It must come before Settle.
func WriteFile(plan *spawn.Plan, label string, dir int, name, text string) {
	if dir != unix.AT_FDCWD {
		plan.FD(dir)
	}
	// With stdin closed, the file opens as descriptor 0.
	plan.Try(unix.SYS_CLOSE, 0)
	plan.Call(label, unix.SYS_OPENAT, uintptr(dir), plan.String(name), unix.O_WRONLY)
	plan.Write(label, 0, text)
}
