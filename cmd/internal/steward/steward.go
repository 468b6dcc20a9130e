// Package steward is the process that a virtual machine's init starts to serve `podinit --host`, to watch the pods
// for the watchdog, and to run an appliance. It does its work by running podinit's own commands.
// Only the full program imports it.
package steward

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/cmd/internal/cmdline"
	"podinit/cmd/internal/commands"
	"podinit/internal/report"
	"podinit/policy"
	"podinit/stage0"
	"podinit/vm"
	"podinit/vm/remote"
)

type steward struct {
	vm.Order
	// self is podinit's path, and root the state root.
	self, root string
	// flags are the machine's, each as --NAME=VALUE.
	flags    []string
	reporter *report.Reporter
	// These two are an appliance's. release is the digest of what it is to run by itself.
	boot    *bootRecord
	release string
	// stopped is closed once the machine has stopped all that it ran.
	stopped chan struct{}

	// mu is held for each change to what the machine runs, and guards state.
	mu    sync.Mutex
	state *state
}

// Main takes over a process that a machine's init has started as its steward, and returns its exit code.
func Main() (code int, taken bool) {
	order, taken := os.LookupEnv(vm.StewardVariable)
	if !taken {
		return 0, false
	}
	_ = os.Unsetenv(vm.StewardVariable)
	s := &steward{reporter: report.Stderr(), stopped: make(chan struct{})}
	err := s.setUp(order)
	if err == nil {
		err = s.run()
	}
	if err != nil {
		s.reporter.Error(err)
		return policy.CodeInternal, true
	}
	return 0, true
}

func (s *steward) setUp(order string) (err error) {
	own, ownErr := os.Stat("/proc/self/exe")
	first, firstErr := os.Stat("/proc/1/exe")
	if ownErr != nil || firstErr != nil || !os.SameFile(own, first) {
		return errors.New("a steward signals PID 1, and that is not this podinit")
	}
	if err := json.Unmarshal([]byte(order), &s.Order); err != nil {
		return err
	}
	for i := range s.Controls {
		unix.CloseOnExec(vm.FirstControlDescriptor + i)
	}
	if s.self, err = os.Executable(); err != nil {
		return err
	}
	call, err := cmdline.Parse(commands.Table(), append([]string{"run"}, s.Flags...))
	if err == nil {
		err = call.Invalid
	}
	if err != nil {
		return fmt.Errorf("the setting run: %w", err)
	}
	s.Manifests, s.flags = append(s.Manifests, call.Operands...), commands.GivenFlags(call.Flags.All())
	roots := valuesOf(s.flags, "root")
	s.root = roots[len(roots)-1]
	return os.Setenv(stage0.RootVariable, s.root)
}

// valuesOf returns those of one flag.
func valuesOf(flags []string, name string) (values []string) {
	for _, flag := range flags {
		if value, found := strings.CutPrefix(flag, "--"+name+"="); found {
			values = append(values, value)
		}
	}
	return values
}

// without returns the flags that have none of the names.
func without(flags []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(flag string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(flag, "--"+name+"=") })
	})
}

// run returns after a stop signal.
func (s *steward) run() (err error) {
	stop, cancel := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer cancel()
	if s.state, err = s.openState(); err != nil {
		return err
	}
	server := &remote.Server{Handle: s.handle}
	if s.Appliance {
		s.boot = s.beginBoot()
		server.BootBefore, s.release = s.boot.Before, s.digestRelease()
		// No apply from the host may come before the machine's own.
		s.mu.Lock()
	}
	s.serve(server)
	if s.Watchdog > 0 {
		go s.feedWatchdog()
	}
	if s.Appliance {
		s.bringUp(stop)
		s.mu.Unlock()
		s.keepUp(stop)
		err = s.shutDown()
	}
	<-stop.Done()
	close(s.stopped)
	server.Drain(10 * time.Second)
	return err
}

func (s *steward) serve(server *remote.Server) {
	for i, control := range s.Controls {
		file, serve := os.NewFile(uintptr(vm.FirstControlDescriptor+i), control.String()), server.ServeVsock
		if control.Port != "" {
			serve = server.ServePort
		}
		go func() { s.reporter.Error(fmt.Errorf("control %s: %w", control, serve(file))) }()
	}
}

// command returns a podinit that writes to the console, and that gets SIGTERM if the context ends.
func (s *steward) command(ctx context.Context, words ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.self, words...)
	cmd.Args[0], cmd.Stdout, cmd.Stderr = "podinit", os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(unix.SIGTERM) }
	return cmd
}

// flush makes all that the state root holds durable.
func (s *steward) flush() {
	if root, err := os.Open(s.root); err == nil {
		_ = unix.Syncfs(int(root.Fd()))
		_ = root.Close()
	}
}
