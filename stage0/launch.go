// Package stage0 is the host's side of a pod: it makes the pod's directory and
// cgroup, starts its PID 1, passes signals on, and clears up afterwards.
package stage0

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
	"podinit/stage1"
)

// Options say how to run a pod.
type Options struct {
	// Root is the directory that holds all state.
	Root   string
	Engine oci.Engine
	// LogFormat is prefix, raw or json.
	LogFormat     string
	Colour, Quiet bool
	// Each of these names a file, or is empty. "-" is stdout.
	Result, Events, TerminationLog string
	// Leases are locks on the pod's images, which PID 1 holds too.
	Leases []*os.File
	// Warn reports a fault that does not change the pod's result.
	Warn func(error)
}

// A Launcher runs one pod.
type Launcher struct {
	kit     *oci.Kit
	signals *signals
}

// NewLauncher begins, in the background, the slow steps that need no manifest
// and leave no trace.
func NewLauncher() *Launcher { return &Launcher{oci.NewKit(), newSignals()} }

// Close frees what Run has not used.
func (l *Launcher) Close() {
	l.kit.Release()
	l.signals.release()
}

// Run runs a pod to its end and returns its exit code. An error means that the
// pod could not be set up, or lost its PID 1; otherwise it has said why it ended.
func (launcher *Launcher) Run(pod *manifest.Pod, opts Options) (code int, err error) {
	awaitCaught := launcher.signals.catch()
	host, err := oci.Inspect(pod, opts.Engine, pod.Name+"-"+fmt.Sprintf("%08x", rand.Uint32()))
	if err != nil {
		return 0, err
	}
	// From here on, a signal that killed the launcher would leave things behind.
	awaitCaught()
	dir, err := claimPodDir(opts.Root, pod.Name)
	if err != nil {
		return 0, err
	}
	host.Dir, host.StateRoot = dir.path, dir.root
	l := &launch{pod: pod, host: host, dir: dir, Launcher: launcher, leases: opts.Leases}
	defer func() {
		if err := l.clearUp(); err != nil {
			opts.Warn(fmt.Errorf("%w; the next pod named %s will try again", err, pod.Name))
		}
	}()
	files, output, err := openOutputs(opts)
	defer files.close()
	if err != nil {
		return 0, err
	}
	if code, err = l.run(output); err != nil {
		files.writeResult(stage1.FailureResult(pod, err))
	}
	return code, err
}

type launch struct {
	pod  *manifest.Pod
	host *oci.Host
	dir  *podDir
	*Launcher
	leases []*os.File
}

func (l *launch) clearUp() error {
	// The directory records the cgroup, so it stays if that does.
	if err := l.host.Cgroup.Remove(); err != nil {
		return err
	}
	return l.dir.remove()
}

func (l *launch) run(output stage1.Output) (code int, err error) {
	if err := l.dir.record(l.host.Cgroup); err != nil {
		return 0, fmt.Errorf("write the pod's state: %w", err)
	}
	undoHostPaths, err := l.host.CreateVolumes(l.pod)
	if err != nil {
		return 0, err
	}
	var news []byte
	defer func() {
		if len(news) == 0 || stage1.News(news[0]) != stage1.Begun {
			undoHostPaths()
		}
	}()
	config := &stage1.Config{Pod: l.pod, Host: l.host, Output: output, Locks: []int{int(l.dir.lock.Fd())}}
	for _, lease := range l.leases {
		config.Locks = append(config.Locks, int(lease.Fd()))
	}
	if l.pod.Dialect == manifest.Appc {
		if config.MetadataKey, err = metadataKey(l.dir.root); err != nil {
			return 0, fmt.Errorf("the metadata service's key: %w", err)
		}
	}
	pid, link, err := startInit(config, l.kit)
	if err != nil {
		return 0, err
	}
	defer func() { _ = link.Close() }()
	// If PID 1 has died, its exit status says more than this error would.
	_, _ = link.Write(config.Encode())
	go l.signals.relay(link)
	news, _ = io.ReadAll(link)
	return awaitInit(pid, news)
}

func startInit(config *stage1.Config, kit *oci.Kit) (pid int, link *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	defer func() { _ = unix.Close(ends[1]) }()
	link = os.NewFile(uintptr(ends[0]), "link")
	cmd := oci.InitCommand{
		Argv: []string{"podinit", "pod", config.Pod.Name},
		// More threads would only cost memory. A fixed number also keeps the
		// runtime from watching the CPU limit.
		Env:     []string{stage1.LinkVariable + "=" + strconv.Itoa(ends[1]), "GOMAXPROCS=2"},
		Inherit: append(config.Descriptors(), ends[1]),
		Kit:     kit,
		Reap:    func(pid int) { _, _ = reaper.WaitFor(pid) },
	}
	if debug := os.Getenv("GODEBUG"); debug != "" {
		cmd.Env = append(cmd.Env, "GODEBUG="+debug)
	}
	if pid, err = config.Host.StartInit(config.Pod, cmd); err != nil {
		_ = link.Close()
	}
	return pid, link, err
}

// awaitInit follows the end of the link, which is when PID 1 begins to exit.
func awaitInit(pid int, news []byte) (code int, err error) {
	var last stage1.News
	if len(news) > 0 {
		last = stage1.News(news[len(news)-1])
	}
	if last == stage1.Stuck {
		return policy.CodeInternal, nil
	}
	status, err := reaper.WaitFor(pid)
	switch {
	case last == stage1.Finished && err == nil:
		return status.Code, nil
	case err != nil:
		return 0, err
	case status.Signal != 0:
		return 0, errors.New("the pod's PID 1 was killed by " + string(manifest.SignalOf(status.Signal)) + ", and every app with it")
	default:
		return 0, fmt.Errorf("the pod's PID 1 crashed with exit code %d, and every app with it", status.Code)
	}
}
