package runc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/configs/validate"
	runcseccomp "github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"

	"podinit/internal/report"
	"podinit/oci/internal/lifecycle"
	"podinit/oci/internal/seal"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
)

// Bundles does for podinit-oci what the core cannot. It implements verbs.Library.
type Bundles struct{}

// ForwardLog sends what the libraries log to the reporter.
func (Bundles) ForwardLog(to *report.Reporter) { forwardLog(to) }

// Prepare converts and checks a bundle for the libcontainer engine. It changes nothing.
func (Bundles) Prepare(c *lifecycle.Creation) (*lifecycle.Prepared, error) {
	if c.Spec.Linux.Seccomp != nil && !runcseccomp.Enabled {
		const advice = "use one that `make build` writes"
		reason := cmp.Or(c.Obstacle, "--engine libcontainer")
		return nil, fmt.Errorf("linux.seccomp with %s needs libseccomp, which this podinit lacks; %s", reason, advice)
	}
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{
		Spec:             c.Spec,
		CgroupName:       c.ID,
		UseSystemdCgroup: c.SystemdCgroup,
		RootlessEUID:     os.Geteuid() != 0,
		RootlessCgroups:  c.RootlessCgroups,
		NoPivotRoot:      c.NoPivot,
		NoNewKeyring:     c.NoNewKeyring,
	})
	if err != nil {
		return nil, err
	}
	// Both engines take the same root, the same clean paths, and no filesystem's options on a bind mount.
	config.Rootfs = c.Config.Rootfs
	for i, m := range c.Config.Mounts {
		config.Mounts[i].Destination, config.Mounts[i].Data = m.Destination, m.Data
	}
	// libcontainer would run these two at the wrong time, or stop at a failure.
	delete(config.Hooks, configs.Poststart)
	delete(config.Hooks, configs.Poststop)
	if err := validate.Validate(config); err != nil {
		return nil, err
	}
	cgroup, err := manager.New(config.Cgroups)
	if err != nil {
		return nil, err
	}
	return &lifecycle.Prepared{
		Cgroup: cgroup.GetPaths(),
		Create: func() (int, map[string]string, error) { return create(c, config) },
	}, nil
}

// create makes the container, and returns its process, which waits for Start, and its cgroups.
func create(c *lifecycle.Creation, config *configs.Config) (pid int, cgroup map[string]string, err error) {
	container, err := libcontainer.Create(c.StateDir, c.ID, config)
	if err != nil {
		return 0, nil, err
	}
	process := convertProcess(c.Spec.Process)
	process.Init = true
	streams := c.Streams
	if c.StandIn != nil {
		sealed, err := seal.Self()
		if err != nil {
			return 0, nil, err
		}
		defer func() { _ = sealed.Close() }()
		// libcontainer can execute only a path, so the binary follows the other descriptors.
		self := "/proc/self/fd/" + strconv.Itoa(3+len(streams.Extra))
		process.Args = slices.Concat([]string{self}, process.Args[1:])
		streams.Extra = append(slices.Clip(streams.Extra), sealed)
	}
	if streams.Listeners > 0 {
		process.Env = task.WithDefaults([]string{"LISTEN_PID=1"}, streams.ListenerEnv(process.Env)...)
	}
	pid, err = launch(container, process, c.Spec.Process, streams)
	if err != nil {
		return 0, nil, err
	}
	// A rootless container may have gone without some of its cgroups.
	state, err := container.State()
	if err != nil {
		spawn.Discard(pid)
		return 0, nil, err
	}
	return pid, state.CgroupPaths, nil
}

// launch starts a process in a container, with its stdio or a new terminal.
func launch(
	container *libcontainer.Container,
	process *libcontainer.Process,
	spec *specs.Process,
	streams lifecycle.Streams,
) (pid int, err error) {
	process.ExtraFiles = streams.Extra
	process.LogLevel = strconv.Itoa(int(logrus.GetLevel()))
	terminal, handOver := streams.NewTerminal(spec)
	collect := func() {}
	if terminal == nil {
		stdio, release := sealNulls(streams.Stdio)
		defer release()
		process.Stdin, process.Stdout, process.Stderr = stdio[0], stdio[1], stdio[2]
		defer keepOwners(stdio)()
	} else if collect, err = askForConsole(process, terminal); err != nil {
		return 0, err
	}
	if refusesStatx(container.Config().Seccomp) {
		// libcontainer passes on this name, and nothing else of ours.
		os.Args[0] = initWithoutStatx
	}
	err = container.Start(process)
	collect()
	if err != nil {
		return 0, err
	}
	if pid, err = process.Pid(); err != nil {
		return 0, err
	}
	if err = handOver(); err != nil {
		spawn.Discard(pid)
	}
	return pid, err
}

func refusesStatx(profile *configs.Seccomp) bool {
	if profile == nil {
		return false
	}
	action := profile.DefaultAction
	isStatx := func(call *configs.Syscall) bool { return call.Name == "statx" }
	if i := slices.IndexFunc(profile.Syscalls, isStatx); i >= 0 {
		if len(profile.Syscalls[i].Args) > 0 {
			return false
		}
		action = profile.Syscalls[i].Action
	}
	return !slices.Contains([]configs.Action{configs.Allow, configs.Log, configs.Trace, configs.Notify}, action)
}

// Exec starts another process in a container that libcontainer made.
func (Bundles) Exec(h lifecycle.Handle, spec *specs.Process, streams lifecycle.Streams) (pid int, err error) {
	container, loadErr := libcontainer.Load(h.StateDir, h.ID)
	affinity, affinityErr := configs.ConvertCPUAffinity(spec.ExecCPUAffinity)
	if err := errors.Join(loadErr, affinityErr); err != nil {
		return 0, err
	}
	process := convertProcess(spec)
	process.CPUAffinity = affinity
	// libcontainer knows only the container's umask and OOM score. This config is not saved again.
	config := container.Config()
	*config.Umask = *spec.User.Umask
	if score := spec.OOMScoreAdj; score != nil && config.OomScoreAdj != nil {
		*config.OomScoreAdj = *score
	} else if score != nil {
		// With none to set, it passes on this process's.
		own := task.OwnOOMScore()
		defer func() { _ = task.SetOwnOOMScore(own) }()
		if err := task.SetOwnOOMScore(*score); err != nil {
			return 0, fmt.Errorf("process.oomScoreAdj: %w", err)
		}
	}
	return launch(container, process, spec, streams)
}

// Destroy frees what only libcontainer knows of, such as an Intel RDT group.
func (Bundles) Destroy(h lifecycle.Handle) {
	container, err := libcontainer.Load(h.StateDir, h.ID)
	if err != nil {
		return
	}
	if err := container.Destroy(); err != nil {
		logrus.Debug(err)
	}
}
