package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
	"podinit/oci/internal/seal"
	"podinit/oci/internal/task"
)

func (c *Container) createWithLibcontainer(b *creation, commit func(pid int) error) error {
	root, err := mount.Open(b.config.Rootfs)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.CheckKernelDirs(b.config.Mounts); err != nil {
		return err
	}
	made, err := libcontainer.Create(c.path(libcontainerDir), c.record.ID, b.config)
	if err != nil {
		return err
	}
	process := task.ForLibcontainer(b.process)
	process.Init = true
	streams := b.options.Streams
	if b.options.StandIn != nil {
		sealed, err := seal.Self()
		if err != nil {
			return err
		}
		defer func() { _ = sealed.Close() }()
		process.Args = slices.Concat([]string{"/proc/self/fd/" + strconv.Itoa(3+len(streams.Extra))}, process.Args[1:])
		streams.Extra = append(slices.Clip(streams.Extra), sealed)
	}
	if streams.Listeners > 0 {
		process.Env = task.WithDefaults([]string{"LISTEN_PID=1"}, streams.listenerEnv(process.Env)...)
	}
	pid, err := launchWithLibcontainer(made, process, b.process, streams)
	if err != nil {
		return err
	}
	// A rootless container may have gone without some of its cgroups.
	state, err := made.State()
	if err == nil {
		c.record.Cgroup = state.CgroupPaths
		err = commit(pid)
	}
	if err != nil {
		discard(pid)
	}
	return err
}

// discard ends a child of this process.
func discard(pid int) {
	_ = unix.Kill(pid, unix.SIGKILL)
	_, _ = unix.Wait4(pid, nil, 0, nil)
}

func launchWithLibcontainer(
	in *libcontainer.Container,
	process *libcontainer.Process,
	spec *specs.Process,
	streams Streams,
) (pid int, err error) {
	process.ExtraFiles, process.LogLevel = streams.Extra, strconv.Itoa(int(logrus.GetLevel()))
	terminal, handOver := streams.terminal(spec)
	collect := func() {}
	if terminal == nil {
		stdio, release := sealNulls(streams.Stdio)
		defer release()
		process.Stdin, process.Stdout, process.Stderr = stdio[0], stdio[1], stdio[2]
		defer keepOwners(stdio)()
	} else if collect, err = task.AskForConsole(process, terminal); err != nil {
		return 0, err
	}
	if refusesStatx(in.Config().Seccomp) {
		// libcontainer passes on this name, and nothing else of ours.
		os.Args[0] = task.InitWithoutStatx
	}
	err = in.Start(process)
	collect()
	if err != nil {
		return 0, err
	}
	if pid, err = process.Pid(); err != nil {
		return 0, err
	}
	if err = handOver(); err != nil {
		discard(pid)
	}
	return pid, err
}

// sealNulls keeps the host's null device from the process. That fails for a
// rootless caller, whose containers do not own the node, and before Linux 5.12.
func sealNulls(stdio [3]*os.File) (sealed [3]*os.File, release func()) {
	var null *os.File
	for i, file := range stdio {
		if !mount.IsNull(int(file.Fd())) {
			continue
		}
		if null == nil {
			fd, err := mount.SealedNull()
			if err != nil {
				logrus.Debug(err)
				break
			}
			null = os.NewFile(uintptr(fd), os.DevNull)
		}
		stdio[i] = null
	}
	return stdio, func() { _ = null.Close() }
}

// keepOwners undoes libcontainer's gift of any stdio to the process's user, but for pipes.
func keepOwners(stdio [3]*os.File) (restore func()) {
	owners := map[mount.Handle]uint32{}
	for _, file := range stdio {
		fd := mount.Handle(file.Fd())
		if owner, _, err := fd.Owner(); err == nil && !isPipe(int(fd)) {
			owners[fd] = owner
		}
	}
	return func() {
		for fd, owner := range owners {
			if now, _, _ := fd.Owner(); now != owner {
				_ = unix.Fchown(int(fd), int(owner), -1)
			}
		}
	}
}

func refusesStatx(profile *configs.Seccomp) bool {
	if profile == nil {
		return false
	}
	action := profile.DefaultAction
	if i := slices.IndexFunc(
		profile.Syscalls,
		func(call *configs.Syscall) bool { return call.Name == "statx" },
	); i >= 0 {
		if len(profile.Syscalls[i].Args) > 0 {
			return false
		}
		action = profile.Syscalls[i].Action
	}
	return !slices.Contains([]configs.Action{configs.Allow, configs.Log, configs.Trace, configs.Notify}, action)
}

func (c *Container) loadLibcontainer() (*libcontainer.Container, error) {
	return libcontainer.Load(c.path(libcontainerDir), c.record.ID)
}

func (c *Container) libcontainerAwaitsStart() bool {
	_, err := os.Lstat(filepath.Join(c.dir, libcontainerDir, c.record.ID, "exec.fifo"))
	return err == nil
}

func (c *Container) startWithLibcontainer() error {
	made, err := c.loadLibcontainer()
	if err != nil {
		return err
	}
	return made.Exec()
}

func (c *Container) execWithLibcontainer(spec *specs.Process, streams Streams) (pid int, err error) {
	process := task.ForLibcontainer(spec)
	made, loadErr := c.loadLibcontainer()
	if process.CPUAffinity, err = configs.ConvertCPUAffinity(spec.ExecCPUAffinity); err != nil || loadErr != nil {
		return 0, errors.Join(loadErr, err)
	}
	// libcontainer knows only the container's umask and OOM score. This config is not saved again.
	config := made.Config()
	*config.Umask = *spec.User.Umask
	if score := spec.OOMScoreAdj; score != nil && config.OomScoreAdj != nil {
		*config.OomScoreAdj = *score
	} else if score != nil {
		// With none to set, it passes on this process's.
		setOwn := func(score int) error { return os.WriteFile("/proc/self/oom_score_adj", []byte(strconv.Itoa(score)), 0) }
		defer func(own int) { _ = setOwn(own) }(task.OwnOOMScore())
		if err := setOwn(*score); err != nil {
			return 0, fmt.Errorf("process.oomScoreAdj: %w", err)
		}
	}
	return launchWithLibcontainer(made, process, spec, streams)
}

// destroyWithLibcontainer frees what only it knows of, such as an Intel RDT group.
func (c *Container) destroyWithLibcontainer() {
	if made, err := c.loadLibcontainer(); err == nil {
		if err := made.Destroy(); err != nil {
			logrus.Debug(err)
		}
	}
}
