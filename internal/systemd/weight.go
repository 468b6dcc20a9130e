package systemd

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"podinit/internal/fullcall"
)

// maxWeight is the most that the kernel takes as a cgroup's cpu.weight.
const maxWeight = 10_000

// A WeighRequest is what WeighScope sends.
type WeighRequest struct {
	Launcher Launcher
	Scope    string
	Weight   uint64
}

// WeighScope makes this process's scope weigh as much as the pods in it do together. A weight counts only
// among cgroups of one parent, so the CPU requests of pods in two scopes would otherwise mean nothing.
// It does nothing on cgroup v1, or in a unit that podinit did not make, whose weight is its author's.
func WeighScope() error {
	scope := ownScope()
	if scope == "" {
		return nil
	}
	var weight uint64
	// The pattern is well formed.
	pods, _ := filepath.Glob(scope + "/podinit-*")
	for _, pod := range pods {
		weight = min(weight+weightOf(pod), maxWeight)
	}
	if weight == 0 || weight == weightOf(scope) {
		return nil
	}
	request := WeighRequest{Launcher: thisLauncher(), Scope: filepath.Base(scope), Weight: weight}
	return fullcall.Call{Name: WeighCall, Need: need}.Do(context.Background(), request, nil)
}

// ownScope returns the directory of the scope that Delegate made for this process, or "".
func ownScope() string {
	text, _ := os.ReadFile("/proc/self/cgroup")
	cgroup, isUnified := strings.CutPrefix(strings.TrimSpace(string(text)), "0::/")
	// The process is in a leaf of its scope.
	scope := filepath.Dir("/sys/fs/cgroup/" + cgroup)
	if !isUnified || !strings.HasPrefix(filepath.Base(scope), "podinit-") || filepath.Ext(scope) != ".scope" {
		return ""
	}
	return scope
}

// weightOf returns a cgroup's cpu.weight, or 0 if it has none or has gone.
func weightOf(dir string) uint64 {
	text, _ := os.ReadFile(dir + "/cpu.weight")
	weight, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return weight
}
