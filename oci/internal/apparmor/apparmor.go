// Package apparmor sees to the host's AppArmor profiles. It is for a launcher, and never for a pod's PID 1,
// since it waits for a child of its own.
package apparmor

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// IsLoaded reports whether the kernel has a profile. known is false if this process may not see the list.
func IsLoaded(profile string) (loaded, known bool) {
	// Its lines are such as "NAME (enforce)".
	list, err := os.ReadFile("/sys/kernel/security/apparmor/profiles")
	return strings.Contains("\n"+string(list), "\n"+profile+" ("), err == nil
}

// Load gives the kernel the profile that text describes.
func Load(text string) error {
	parser, err := exec.LookPath("apparmor_parser")
	if err != nil {
		parser = "/sbin/apparmor_parser"
	}
	load := exec.Command(parser, "--replace", "--skip-cache", "--quiet")
	load.Stdin = strings.NewReader(text)
	if said, err := load.CombinedOutput(); err != nil {
		return fmt.Errorf("run apparmor_parser, from the package apparmor: %w %s", err, strings.TrimSpace(string(said)))
	}
	return nil
}
