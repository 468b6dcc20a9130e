package vm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/policy"
	"podinit/reaper"
	"podinit/vm/internal/kmod"
	"podinit/vm/netconf"
)

const (
	runDir        = "/run/podinit-machine"
	diskStateRoot = "/var/lib/podinit"
)

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, "podinit: "+format+"\n", args...) }

func warn(err error) { say("warning: %v", err) }

var errStopped = errors.New("the machine was told to stop before the pod had started")

func boot(readFile func(*Settings) error, fromPID1 io.Reader) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan unix.Signal, 16)
	pass := func(signal unix.Signal) {
		if signal == unix.SIGPWR {
			insistOnPowerOff()
			signal = unix.SIGTERM
		}
		if signal == unix.SIGTERM || signal == unix.SIGINT {
			cancel(errStopped)
		}
		signals <- signal
	}
	go relaySignals(fromPID1, pass)

	var settings Settings
	n := notes{Code: policy.CodeInternal}
	err := mountKernelFilesystems()
	booted := err == nil
	if booted {
		restrictKernelLog()
		err = settings.load(readFile)
		chooseReboot(settings.reboot)
		n.Result, n.Wait = settings.result, settings.timeout()
		n.save()
		// Even bad settings are reported to the result's port, which may need a module.
		err = errors.Join(err, loadModules(&settings))
	}
	if booted {
		watchPowerButton(func() {
			// A stalled console must not hold up the stop.
			go say("the power button was pressed")
			pass(unix.SIGPWR)
		})
		err = prepare(ctx, &settings, err)
	}
	if err == nil {
		n.Code, err = runPod(&settings, signals)
	}
	if err != nil {
		say("%v", err)
		n.Code, n.Failure = policy.CodeInternal, err.Error()
		n.Stopped = errors.Is(err, errStopped)
	}
	n.Done = true
	n.save()
}

func relaySignals(fromPID1 io.Reader, pass func(unix.Signal)) {
	for number := make([]byte, 1); ; {
		if _, err := fromPID1.Read(number); err != nil {
			return
		}
		switch signal := unix.Signal(number[0]); signal {
		case unix.SIGPWR, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2:
			pass(signal)
		}
	}
}

func loadModules(s *Settings) error {
	var name unix.Utsname
	_ = unix.Uname(&name)
	index, err := kmod.Open(kmod.Dir + "/" + unix.ByteSliceToString(name.Release[:]))
	if err != nil {
		if len(s.modules) == 0 {
			return nil
		}
		return fmt.Errorf("load %s: %w", strings.Join(s.modules, ", "), err)
	}
	for _, module := range kmod.Helpful() {
		// Not every kernel has these, nor every machine their devices.
		if err := index.Load(module, s.moduleOptions); errors.Is(err, kmod.ErrCompressed) {
			warn(err)
		}
	}
	for _, module := range s.modules {
		err = errors.Join(err, index.Load(module, s.moduleOptions))
	}
	return err
}

// prepare readies the machine for the pod, unless stop ends first. After an
// earlier error, it only makes way for the result.
func prepare(stop context.Context, s *Settings, earlier error) error {
	deadline := time.Now().Add(s.timeout())
	expired := fmt.Errorf("gave up after %v; podinit.wait allows longer", s.timeout())
	ctx, cancel := context.WithDeadlineCause(stop, deadline, expired)
	defer cancel()
	if err := mountDisks(ctx, s, earlier); err != nil {
		return err
	}
	if s.result != "" {
		if _, err := findOutput(ctx, s.result); err != nil {
			return fmt.Errorf("result %s: %w", s.result, err)
		}
	}
	// The child keeps the deadline itself, so that it can say what it was waiting for.
	request := netconf.Request{Specs: s.networks, Deadline: deadline, Expired: expired.Error(), Scratch: runDir}
	offered, err := netconf.Configure(stop, request)
	if err != nil {
		return err
	}
	if err := setHostname(cmp.Or(s.hostname, offered)); err != nil {
		return fmt.Errorf("set the hostname: %w", err)
	}
	return context.Cause(stop)
}

// setHostname sets the name, or else that of /etc/hostname. With neither, one that the kernel has stays.
func setHostname(name string) error {
	if name == "" {
		text, _ := os.ReadFile("/etc/hostname")
		name, _, _ = strings.Cut(strings.TrimSpace(string(text)), "\n")
	}
	if current, _ := os.Hostname(); name == "" && current != "(none)" && current != "" {
		return nil
	}
	return unix.Sethostname([]byte(cmp.Or(name, "podinit")))
}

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
		return nil, errors.New(
			"there is no manifest at " + asJSON + " or " + asYAML + "; put one there, or name one with podinit.manifest=PATH",
		)
	case 1:
		return found, nil
	default:
		return nil, errors.New(
			"both " + asJSON + " and " + asYAML + " exist; remove one, or choose with podinit.manifest=PATH",
		)
	}
}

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
