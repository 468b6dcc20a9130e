package task

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/spawn"
)

// Rlimits returns the app's own limits, and the original values of two that podinit raises for itself: the
// Go runtime does one, and libcontainer the other when it loads eBPF.
func Rlimits(app *manifest.App) (limits []specs.POSIXRlimit) {
	for resource, name := range manifest.RlimitNames() {
		limit := specs.POSIXRlimit{Type: "RLIMIT_" + strings.ToUpper(name)}
		if own, set := app.Rlimits[name]; set {
			limit.Soft, limit.Hard = uint64(own.Soft), uint64(own.Hard)
		} else if resource == unix.RLIMIT_NOFILE || resource == unix.RLIMIT_MEMLOCK {
			inherited := spawn.InheritedLimit(resource)
			limit.Soft, limit.Hard = inherited.Cur, inherited.Max
		} else {
			continue
		}
		limits = append(limits, limit)
	}
	return limits
}

// RlimitNumber returns the kernel's number of a limit's resource, or -1.
func RlimitNumber(limit specs.POSIXRlimit) int {
	return slices.Index(manifest.RlimitNames(), strings.ToLower(strings.TrimPrefix(limit.Type, "RLIMIT_")))
}

// SetRlimits adds a step for each.
func SetRlimits(plan *spawn.Plan, limits []specs.POSIXRlimit) {
	for _, limit := range limits {
		SetRlimit(plan, RlimitNumber(limit), unix.Rlimit{Cur: limit.Soft, Max: limit.Hard})
	}
}

// SetRlimit adds a step that sets one limit, given by the kernel's number of the resource.
func SetRlimit(plan *spawn.Plan, resource int, limit unix.Rlimit) {
	label := "set rlimits." + manifest.RlimitNames()[resource]
	plan.Call(label, unix.SYS_PRLIMIT64, 0, uintptr(resource), spawn.Slice(plan, []unix.Rlimit{limit}), 0)
}

// CheckLimits reports the rlimits and OOM scores that this process cannot grant.
func CheckLimits(pod *manifest.Pod) error {
	if HeldCapabilities().MayExceedLimits() {
		return nil
	}
	return errors.Join(checkRlimits(pod), checkOOMScores(pod))
}

func checkRlimits(pod *manifest.Pod) error {
	var errs []error
	for _, app := range pod.Apps {
		for resource, name := range manifest.RlimitNames() {
			if ceiling := spawn.InheritedLimit(resource).Max; uint64(app.Rlimits[name].Hard) > ceiling {
				errs = append(errs, fmt.Errorf("app %q: rlimits.%s: more than podinit's own hard limit of %d "+
					"needs CAP_SYS_RESOURCE, which it lacks; ask for less", app.Name, name, ceiling))
			}
		}
	}
	return errors.Join(errs...)
}

// OOMScoreFile holds the score of the process that opens it.
const OOMScoreFile = "/proc/self/oom_score_adj"

// SetOwnOOMScore changes this process's oom_score_adj.
func SetOwnOOMScore(score int) error {
	return os.WriteFile(OOMScoreFile, []byte(strconv.Itoa(score)), 0)
}

// OwnOOMScore returns this process's oom_score_adj.
func OwnOOMScore() int {
	text, _ := os.ReadFile(OOMScoreFile)
	score, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return score
}

func checkOOMScores(pod *manifest.Pod) error {
	var errs []error
	for _, app := range pod.Apps {
		if app.OOMScoreAdj != nil && *app.OOMScoreAdj < OwnOOMScore() {
			const message = "app %q: oomScoreAdj: less than podinit's own %d needs CAP_SYS_RESOURCE, which it lacks"
			errs = append(errs, fmt.Errorf(message, app.Name, OwnOOMScore()))
		}
	}
	return errors.Join(errs...)
}
