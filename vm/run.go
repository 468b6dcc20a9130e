package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/manifest"
	"podinit/reaper"
)

// findManifests returns those that the settings name, or else the one at a default path.
func findManifests(named []string) ([]string, error) {
	if len(named) > 0 {
		return named, nil
	}
	const asJSON, asYAML = "/etc/podinit/pod.json", "/etc/podinit/pod.yaml"
	found := slices.DeleteFunc([]string{asJSON, asYAML}, func(name string) bool {
		_, err := os.Lstat(name)
		return errors.Is(err, fs.ErrNotExist)
	})
	switch len(found) {
	case 0:
		return nil, errors.New("there is no manifest at " + asJSON + " or " + asYAML +
			"; put one there, or name one with podinit.manifest=PATH")
	case 1:
		return found, nil
	default:
		return nil, errors.New("both " + asJSON + " and " + asYAML +
			" exist; remove one, or choose with podinit.manifest=PATH")
	}
}

// stateRoot is the usual one if that can be written, and else one in memory.
func stateRoot() string {
	if os.MkdirAll(diskStateRoot, 0o700) == nil && unix.Access(diskStateRoot, unix.W_OK) == nil {
		return diskStateRoot
	}
	return runDir + "/state"
}

// runPod runs the ordinary launcher, or for an appliance the steward. An error means that it left no result.
func runPod(ctx context.Context, s *Settings, signals <-chan unix.Signal, dog *watchdog) (code int, err error) {
	manifests, err := findManifests(s.manifests)
	if err != nil {
		return 0, err
	}
	root := stateRoot()
	// The machine is the pod's own, and so is its network. Of two flags, the later wins.
	flags := slices.Concat([]string{"--root", root, "--net", "host"}, s.run)
	// No app runs yet, so none can take a port first.
	steward, err := newSteward(ctx, s, dog, Order{Manifests: manifests, Flags: flags}, launcherEnv(s, root))
	if err != nil {
		return 0, err
	}
	children, err := reaper.New()
	if err != nil {
		return 0, err
	}
	if s.appliance {
		if err := steward.keep(children, signals); err != nil {
			return 0, err
		}
		return judge(reaper.Status{})
	}
	argv := slices.Concat([]string{"podinit", "run", "--result", podResultFile}, manifests, flags)
	launcher, err := spawn(children, argv, launcherEnv(s, root))
	if err != nil {
		return 0, err
	}
	if steward != nil {
		go func() {
			if err := steward.keep(children, nil); err != nil {
				report.Stderr().Error(err)
			}
		}()
	}
	for {
		select {
		case signal := <-signals:
			launcher.Signal(int(signal))
		case <-launcher.Done():
			steward.dismiss()
			return judge(launcher.Wait())
		}
	}
}

// spawn starts podinit, with more descriptors after the console's.
func spawn(children *reaper.Reaper, argv, env []string, files ...uintptr) (*reaper.Process, error) {
	// By path, since /proc/self/exe leads to the root that was left behind.
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	attributes := &syscall.ProcAttr{Env: env, Files: append([]uintptr{0, 1, 2}, files...)}
	child, err := children.Spawn(func() (int, error) {
		// The kernel must never choose this process for want of memory, but the pods must not inherit that.
		_ = os.WriteFile(oomScoreFile, []byte("0"), 0)
		defer func() { _ = os.WriteFile(oomScoreFile, []byte("-1000"), 0) }()
		return syscall.ForkExec(self, argv, attributes)
	})
	if err != nil {
		return nil, fmt.Errorf("start `podinit %s`: %w", argv[1], err)
	}
	return child, nil
}

const oomScoreFile = "/proc/self/oom_score_adj"

// judge returns the exit code of a launcher that has left a result, and else why it has not.
func judge(launcher reaper.Status) (code int, err error) {
	result, _ := os.ReadFile(podResultFile)
	switch signal := unix.Signal(launcher.Signal); {
	case signal == unix.SIGTERM || signal == unix.SIGINT:
		return 0, errStopped
	case signal != 0:
		return 0, fmt.Errorf("`podinit run` was killed by %s", manifest.SignalOf(launcher.Signal))
	case !json.Valid(result):
		return 0, fmt.Errorf("`podinit run` ended with exit code %d and no result", launcher.Code)
	}
	return launcher.Code, nil
}
