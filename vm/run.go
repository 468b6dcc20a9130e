package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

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

// runPod runs the ordinary launcher. An error means that it left no result.
func runPod(s *Settings, signals <-chan unix.Signal) (code int, err error) {
	manifests, err := findManifests(s.manifests)
	if err != nil {
		return 0, err
	}
	// By path, since /proc/self/exe leads to the root that was left behind.
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	children, err := reaper.New()
	if err != nil {
		return 0, err
	}
	// The machine is the pod's own, and so is its network. Of two flags, the later wins.
	root := stateRoot()
	command := []string{"podinit", "run", "--root", root, "--net", "host", "--result", podResultFile}
	argv := slices.Concat(command, manifests, s.run)
	env := launcherEnv(s, root)
	launcher, err := children.Spawn(func() (int, error) {
		return syscall.ForkExec(self, argv, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}})
	})
	if err != nil {
		return 0, fmt.Errorf("start `podinit run`: %w", err)
	}
	// Not sooner, or the pod would inherit it.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)
	for {
		select {
		case signal := <-signals:
			launcher.Signal(int(signal))
		case <-launcher.Done():
			return judge(launcher.Wait())
		}
	}
}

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
