// Package program finds the host's network programs, and keeps what they print.
package program

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Timeout bounds each run of a plugin or of iptables, and pasta's start.
const Timeout = time.Minute

// SystemPath is the caller's PATH, and where iptables is even if that leaves it out.
func SystemPath() string {
	return strings.TrimPrefix(os.Getenv("PATH")+":/usr/local/sbin:/usr/sbin:/sbin", ":")
}

// Find returns the first program of that name on the SystemPath, or "".
func Find(name string) string { return FindIn(filepath.SplitList(SystemPath()), name) }

// FindIn returns the first program of that name in dirs, or "". It passes over a relative directory.
func FindIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}
