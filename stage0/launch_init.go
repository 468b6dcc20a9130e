package stage0

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/internal/systemd"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
	"podinit/stage0/network"
	"podinit/stage0/pods"
)

// initConfig gathers what PID 1 is told, and the descriptors that it must hold.
func (l *launch) initConfig(output link.Output, forwards []link.Forward, a *network.Attachment) (*link.Config, error) {
	config := &link.Config{
		Pod:            l.pod.Joined(a.Network),
		Resolver:       a.Resolver,
		NetworkUpdates: a.Updates,
		Host:           l.host,
		Output:         output,
		LogBytes:       pods.LogBytes(l.opts.Records, len(l.pod.Apps)),
		Forwards:       forwards,
		Detach:         l.opts.Detach,
		Remove:         l.opts.Remove,
		Owned:          l.owner != nil,
		Locks:          slices.Concat([]int{int(l.dir.Lock.Fd())}, a.DeathPipes, l.host.View.Descriptors()),
	}
	for _, lease := range l.opts.Leases {
		config.Leases = append(config.Leases, int(lease.Fd()))
	}
	if l.pod.Rules().MetadataService {
		key, err := metadataKey(l.dir.Root)
		if err != nil {
			return nil, fmt.Errorf("the metadata service's key: %w", err)
		}
		config.MetadataKey = key
	}
	return config, nil
}

// startInit starts PID 1, and returns this end of the link to it.
func (l *launch) startInit(config *link.Config) (socket *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket pair: %w", err)
	}
	defer func() { _ = unix.Close(ends[1]) }()
	if l.owner != nil {
		// A controller waits on many links, and would otherwise need a thread for each.
		_ = unix.SetNonblock(ends[0], true)
	}
	socket = os.NewFile(uintptr(ends[0]), "link")
	cmd := oci.InitCommand{
		Argv: []string{"podinit", "pod", l.opts.Key},
		// The runtime boots fastest with one, and PID 1 then chooses. A fixed number
		// also keeps the runtime from watching the CPU limit.
		Env:      []string{link.Variable + "=" + strconv.Itoa(ends[1]), "GOMAXPROCS=1"},
		Inherit:  append(config.Descriptors(), ends[1]),
		Prealloc: l.prealloc,
		Reap:     func(pid int) { _, _ = reaper.WaitFor(pid) },
	}
	for _, name := range []string{"GODEBUG", "GORACE"} {
		if value := os.Getenv(name); value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.FullFor = link.NeedsFull(config.Pod, config.Host.Engine)
	l.initPid, err = config.Host.StartInit(config.Pod, cmd)
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	l.weighScope()
	return socket, nil
}

// weighScope has a pod's CPU request count against the other units of a systemd host.
func (l *launch) weighScope() {
	if !oci.RequestsCPU(l.pod) || !systemd.Booted() {
		return
	}
	if err := systemd.WeighScope(); err != nil {
		l.opts.Warn(fmt.Errorf("the pod's CPU request counts only within its scope: %w", err))
	}
}

// followInit relays signals to PID 1 until it has ended, or with Detach until it has set the pod up.
func (l *launch) followInit(socket *os.File) (code int, err error) {
	watchdog := l.signals.watchInit(l.initPid, socket, l.dir.Root, l.pod)
	defer watchdog.close()
	status := nextStatus(socket)
	l.begun = status == link.Begun
	if l.begun {
		l.dir.KeepPrevious()
		if l.opts.Begun != nil {
			l.opts.Begun()
		}
		if l.opts.Detach {
			return 0, nil
		}
		status = nextStatus(socket)
	}
	if watchdog.killed.Load() {
		l.stuck = !watchdog.reap()
		return 0, errNoAnswer
	}
	l.stuck = status == link.Stuck
	return awaitInit(l.initPid, status, socket)
}

// nextStatus waits for PID 1's next word on the link. It returns 0 at the link's end.
func nextStatus(socket io.Reader) link.InitStatus {
	var status [1]byte
	_, _ = socket.Read(status[:])
	return link.InitStatus(status[0])
}

// errLostInit ends the sentence of each error that tells of PID 1's death.
var errLostInit = errors.New("and every app with it")

// awaitInit reaps PID 1, and judges its end by its last status and its exit.
func awaitInit(pid int, last link.InitStatus, socket io.Reader) (code int, err error) {
	detail, _ := io.ReadAll(socket)
	if last == link.Stuck {
		return policy.CodeInternal, nil
	}
	status, err := reaper.WaitFor(pid)
	switch {
	case last == link.Failed:
		return 0, errors.New(string(detail))
	case last == link.Finished && err == nil:
		return status.Code, nil
	case err != nil:
		return 0, err
	case status.Signal != 0:
		return 0, fmt.Errorf("the pod's PID 1 was killed by %s, %w", manifest.SignalOf(status.Signal), errLostInit)
	default:
		return 0, fmt.Errorf("the pod's PID 1 crashed with exit code %d, %w", status.Code, errLostInit)
	}
}
