package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/policy"
	"podinit/vm/internal/kmod"
	"podinit/vm/netconf"
)

const (
	runDir        = "/run/podinit-machine"
	diskStateRoot = "/var/lib/podinit"
)

var errStopped = errors.New("the machine was told to stop before the pod had started")

// boot is the first stage. It readies the machine, runs the pod, and leaves notes for the second.
func boot(readFile func(*Settings) error, fromPID1 io.Reader) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan unix.Signal, 16)
	var dog watchdog
	pass := func(signal unix.Signal) {
		if signal == HeartbeatSignal {
			dog.feed()
			return
		}
		if signal == unix.SIGPWR {
			insistOnPowerOff()
			signal = unix.SIGTERM
		}
		if signal == unix.SIGTERM || signal == unix.SIGINT {
			cancel(errStopped)
		}
		select {
		case signals <- signal:
		default:
		}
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
			go report.Stderr().Infof("the power button was pressed")
			pass(unix.SIGPWR)
		})
		err = prepare(ctx, &settings, err)
	}
	if err == nil {
		n.Code, err = runPod(ctx, &settings, signals, &dog)
	}
	dog.disarm()
	if err != nil {
		report.Stderr().Error(err)
		n.Code, n.Failure = policy.CodeInternal, err.Error()
		n.Stopped = errors.Is(err, errStopped)
	}
	n.Done = true
	n.save()
}

// relaySignals reads the signals that PID 1 has received, and passes on those that mean something to a pod.
func relaySignals(fromPID1 io.Reader, pass func(unix.Signal)) {
	for number := make([]byte, 1); ; {
		if _, err := fromPID1.Read(number); err != nil {
			return
		}
		switch signal := unix.Signal(number[0]); signal {
		case unix.SIGPWR, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, HeartbeatSignal:
			pass(signal)
		}
	}
}

// loadModules loads the modules that the settings list, and those that every machine has a use for.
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
			report.Stderr().Warn(err)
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
	expired := s.expired()
	ctx, cancel := context.WithDeadlineCause(stop, deadline, expired)
	defer cancel()
	if err := mountDisks(ctx, stop, s, earlier); err != nil {
		return err
	}
	if s.result != "" {
		if _, err := findOutput(ctx, s.result); err != nil {
			return fmt.Errorf("result %s: %w", s.result, err)
		}
	}
	// The child keeps the deadline itself, so that it can say what it was waiting for.
	request := netconf.Request{Specs: s.networks, Deadline: deadline, Expired: expired.Error(), Scratch: runDir}
	if s.appliance {
		// A name that the network gives may come at any time from now on.
		request.Background, request.SetsHostname = true, s.hostname == ""
		if err := setHostname(s.hostname); err != nil {
			return err
		}
		_, err := netconf.Configure(stop, request)
		return cmp.Or(err, context.Cause(stop))
	}
	offered, err := netconf.Configure(stop, request)
	if err != nil {
		return err
	}
	if err := setHostname(cmp.Or(s.hostname, offered)); err != nil {
		return err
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
	if err := unix.Sethostname([]byte(cmp.Or(name, "podinit"))); err != nil {
		return fmt.Errorf("set the hostname: %w", err)
	}
	return nil
}
