package oci

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/remove"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
)

type (
	// Command is a process to start under an app's confinement.
	Command = task.Command
	// Terminal asks for a new pty as a command's stdio.
	Terminal = task.Terminal
	// A CommandError means that all was in place but the command could not be run.
	CommandError = task.CommandError
)

// A container is a set of namespaces that an engine made.
type container interface {
	exec(cmd Command) error
	// release follows the end of all its processes.
	release()
}

// Run is one life of an app: a private layer and a termination file, over which
// its preStart hook, its command and its postStop hook start in turn. Only
// Exec may be called concurrently.
type Run struct {
	app    *App
	number int64

	// begun: it holds one of the app's layers. overlaid: its root is an overlay.
	begun, overlaid bool
	layerDir        string
	// descriptors are closed with the run. message and staging are among them.
	descriptors      []int
	message, staging int
	container        container
	oomKillsBefore   int
}

// NewRun begins a run. It does nothing slow; the first Start does.
func (a *App) NewRun() *Run { return &Run{app: a, number: a.pod.runs.Add(1)} }

// name is unique in the pod.
func (r *Run) name() string { return r.app.spec.Name + "." + strconv.FormatInt(r.number, 10) }

// hold has a descriptor closed with the run.
func (r *Run) hold(fd int) int {
	r.descriptors = append(r.descriptors, fd)
	return fd
}

// Start makes a container and starts cmd as its first process. The app must
// have no other process.
func (r *Run) Start(cmd Command) error {
	err := r.start(r.app.followedByInit(cmd))
	if err == nil {
		r.planStandby()
	}
	return err
}

// readyCgroup prepares the app's cgroup, and notes its count of OOM kills so far.
func (r *Run) readyCgroup() error {
	err := r.app.prepareCgroup()
	r.oomKillsBefore = r.app.cgroup.OOMKills()
	return err
}

// start takes over the app's standby if that is fit for use, and else has the pod's engine make a
// container.
func (r *Run) start(cmd Command) error {
	a := r.app
	if standby := r.adoptStandby(); standby != nil {
		if err := r.readyCgroup(); err != nil {
			return err
		}
		return standby.startStandby(cmd)
	}
	if !r.begun {
		a.layers <- struct{}{}
		r.begun = true
	}
	r.releaseContainer()
	if a.pod.host.Engine == Libcontainer {
		return r.startLibcontainer(cmd)
	}
	return r.startFast(cmd)
}

// Exec starts cmd in the container of the last Start.
func (r *Run) Exec(cmd Command) error {
	if r.container == nil {
		return errNotRunning
	}
	return r.container.exec(cmd)
}

var errNotRunning = errors.New("the app is not running")

// inNewNamespace readies the cgroup, and calls build in a new mount namespace that holds the run's files and volumes.
func (r *Run) inNewNamespace(build func(*containerConfig) error) error {
	return r.app.pod.onBuilder(func() error {
		if err := r.readyCgroup(); err != nil {
			return err
		}
		if err := r.enterStage(); err != nil {
			return err
		}
		b, err := r.app.containerConfig()
		if err != nil {
			return err
		}
		return build(b)
	})
}

// onBuilder is onThread, once one of the pod's places for that is free.
func (p *Pod) onBuilder(work func() error) error {
	p.builders <- struct{}{}
	defer func() { <-p.builders }()
	return p.onThread(work)
}

// onThread calls work on a thread whose root, working directory, mount namespace and children's pid
// namespace it may change.
func (p *Pod) onThread(work func() error) error {
	if p.host.Engine != Fast || p.users != nil {
		// libcontainer may change more than that, and with its own users a pod changes the thread's file ids.
		return thread.OnOwn(work)
	}
	return thread.OnBorrowed(work, func() error {
		return errors.Join(enterMountNamespace(p.mountNamespace), unix.Setns(p.pidNamespace, unix.CLONE_NEWPID))
	})
}

// followNamespace makes the calling thread's mount namespace the mark of the
// app's processes, if no cgroup is.
func (a *App) followNamespace() error {
	members, needed := a.members.(*namespaceMembers)
	if !needed {
		return nil
	}
	fd, err := a.pod.threadNamespace("mnt")
	if err != nil {
		return err
	}
	return members.follow(fd)
}

// enterStage moves the calling thread to a new mount namespace that holds the run's root and volumes. The
// first call stages them, and later ones copy the namespace that it kept.
func (r *Run) enterStage() error {
	if r.staging != 0 {
		if err := enterMountNamespace(r.staging); err != nil {
			return err
		}
		return errors.Join(newMountNamespace(), r.app.pod.users.OwnNewFiles())
	}
	trees, err := r.app.cloneHostPaths()
	defer trees.close()
	if err != nil {
		return err
	}
	if err := r.stage(); err != nil {
		return err
	}
	if err := r.app.stageVolumes(trees); err != nil {
		return err
	}
	if !r.app.keepsStage() {
		return nil
	}
	staging, err := r.app.pod.threadNamespace("mnt")
	if err != nil {
		return err
	}
	r.staging = r.hold(staging)
	return newMountNamespace()
}

// keepsStage reports whether a run may have several containers, and so keeps its staged files in a
// namespace of their own. A hook's container needs the same files as the command's, as does one that
// inspects a held pod. libcontainer holds no namespace that would keep them.
func (a *App) keepsStage() bool {
	l := &a.spec.Lifecycle
	return l.PreStart != nil || l.PostStop != nil || a.pod.spec.HoldOnFailure || a.pod.host.Engine != Fast
}

func enterMountNamespace(fd int) error {
	if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(fd, unix.CLONE_NEWNS)); err != nil {
		return fmt.Errorf("enter the run's mount namespace: %w", err)
	}
	return nil
}

func newMountNamespace() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	return nil
}

func (p *Pod) threadNamespace(kind string) (int, error) {
	fd, err := unix.Openat(int(p.proc), "thread-self/ns/"+kind, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open the %s namespace: %w", kind, err)
	}
	return fd, nil
}

// OOM reports whether the kernel has killed a process for memory since the last Start.
func (r *Run) OOM() bool { return r.app.cgroup.OOMKills() > r.oomKillsBefore }

// Message returns the end of the termination file. It reads through the
// descriptor that made the file, so nothing that the app put there can redirect it.
func (r *Run) Message() string {
	var stat unix.Stat_t
	if r.message == 0 || unix.Fstat(r.message, &stat) != nil || stat.Size == 0 {
		return ""
	}
	text := make([]byte, min(stat.Size, api.MaxTerminationMessage))
	n, _ := unix.Pread(r.message, text, stat.Size-int64(len(text)))
	return string(text[:max(n, 0)])
}

func (r *Run) releaseContainer() {
	if r.container != nil {
		r.container.release()
		r.container = nil
	}
}

// Retire closes the descriptors that cost nothing to close, of a run in which nothing more will start. In a crash
// loop several runs wait for Close, and would else leave the next none under a low limit.
func (r *Run) Retire() {
	if c, isFast := r.container.(*fastContainer); isFast {
		c.keepOnlyMounts()
		r.closeDescriptors()
	}
}

// Close deletes the run's files. It can be slow, and the next run need not wait for it.
func (r *Run) Close() {
	r.app.dropStandby(r)
	r.close()
}

func (r *Run) closeDescriptors() {
	for _, fd := range r.descriptors {
		_ = unix.Close(fd)
	}
	r.descriptors, r.message, r.staging = nil, 0, 0
}

func (r *Run) close() {
	r.releaseContainer()
	r.closeDescriptors()
	if r.layerDir != "" {
		if err := remove.Tree(r.layerDir); err != nil {
			r.app.pod.reporter.Warnf("app %q: delete the files of its last run: %v", r.app.spec.Name, err)
		}
	}
	if r.begun {
		<-r.app.layers
	}
}
