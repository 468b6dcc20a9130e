package oci

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/devices"
	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/order"
	"podinit/manifest"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/task"
)

// runtimeSpec is the one description of an app's confinement. Its command, its
// hooks and its probes all start from it, under either engine.
func (a *App) runtimeSpec() (*specs.Spec, error) {
	p, context := a.pod, &a.spec.SecurityContext
	process, err := a.process()
	if err != nil {
		return nil, err
	}
	linux := &specs.Linux{
		Namespaces:  []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.CgroupNamespace}},
		CgroupsPath: a.cgroupPath,
		Resources:   a.resources(),
		MountLabel:  a.fileLabel(),
	}
	if hasOwnPids(p.spec, a.spec) {
		linux.Namespaces = append(linux.Namespaces, specs.LinuxNamespace{Type: specs.PIDNamespace})
	}
	if context.Privileged {
		linux.Devices = p.hostDevices
	} else {
		linux.MaskedPaths = p.masked
		linux.ReadonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	}
	linux.MaskedPaths = *cmp.Or(context.MaskedPaths, &linux.MaskedPaths)
	linux.ReadonlyPaths = *cmp.Or(context.ReadonlyPaths, &linux.ReadonlyPaths)
	if !context.Privileged {
		linux.MaskedPaths = slices.Concat(linux.MaskedPaths, p.host.Confinement.MaskedPaths)
		linux.ReadonlyPaths = slices.Concat(linux.ReadonlyPaths, p.host.Confinement.ReadonlyPaths)
	}
	if p.spec.Rules().ConsoleDevice {
		// appc promises the node. There is no console behind it, so it is /dev/null.
		console := specs.LinuxDevice{Path: "/dev/console", Type: "c", Major: 1, Minor: 3}
		linux.Devices = append(slices.Clip(linux.Devices), console)
	}
	if linux.Devices, err = a.withOwnDevices(linux.Devices); err != nil {
		return nil, err
	}
	if !context.Privileged && !a.hidesOthers() && !hasOwnPids(p.spec, a.spec) {
		linux.MaskedPaths = append(slices.Clip(linux.MaskedPaths), "/proc/1")
	}
	if seesHost(a.spec) {
		linux.MaskedPaths = slices.Concat(linux.MaskedPaths, p.host.View.Hidden, a.maskedHostSecrets())
	}
	for _, layer := range layersOf(a.spec) {
		linux.MaskedPaths = append(slices.Clip(linux.MaskedPaths), p.stateRootsIn[layer]...)
	}
	return &specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: stageRoot, Readonly: a.hasReadOnlyRoot()},
		Process: process,
		Mounts: slices.Concat(
			a.systemMounts(),
			a.hostMounts(),
			a.scratchMounts(),
			a.imageVolumeMounts(),
			a.sharedMounts(),
			a.ownMounts(),
		),
		Linux: linux,
	}, nil
}

func (a *App) hasReadOnlyRoot() bool {
	return seesHost(a.spec) || a.spec.SecurityContext.ReadOnlyRootFilesystem
}

// hidesOthers keeps an app from reading PID 1's mounts or raising its OOM score,
// but also from seeing other users' processes. Other formats promise that it can.
func (a *App) hidesOthers() bool {
	return a.pod.spec.Rules().HidesProcesses && !hasOwnPids(a.pod.spec, a.spec)
}

// process describes the app's processes, but for their command. It reads the accounts of the staged root.
func (a *App) process() (*specs.Process, error) {
	root, err := mount.Open(stageRoot)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return a.processOf(a.spec, root)
}

// processOf is process with the user of another spec, and the accounts of any root.
func (a *App) processOf(spec *manifest.App, root mount.Handle) (*specs.Process, error) {
	p, context := a.pod, &a.spec.SecurityContext
	who, home, err := task.Identity(root, p.spec, spec)
	if err == nil {
		err = p.ids.fit(&who)
	}
	if err != nil {
		return nil, err
	}
	if umask := a.spec.Umask; umask != nil {
		who.Umask = new(uint32(*umask))
	}
	granted := grantedCapabilities(context, p.held).Names()
	ambient := task.CapabilitiesOf(context.AmbientCapabilities).Names()
	capabilities := &specs.LinuxCapabilities{
		Bounding:    granted,
		Effective:   ambient,
		Permitted:   ambient,
		Inheritable: ambient,
		Ambient:     ambient,
	}
	if who.UID == 0 {
		capabilities.Effective, capabilities.Permitted = granted, granted
	} else if p.spec.Rules().KubeletPrivileges {
		// Under no_new_privs a file gives only what was permitted before the exec, which drops the rest.
		capabilities.Permitted = granted
	}
	env := task.WithDefaults(a.spec.Environ(), "PATH="+task.DefaultPath, "HOSTNAME="+p.hostname, "HOME="+home)
	label, _ := p.host.SELinux.labelsOf(a.spec)
	return &specs.Process{
		User:            who,
		Env:             task.WithDefaults(a.extraEnv, env...),
		Cwd:             a.spec.WorkingDir,
		Capabilities:    capabilities,
		Rlimits:         task.Rlimits(a.spec),
		NoNewPrivileges: context.AllowPrivilegeEscalation != nil && !*context.AllowPrivilegeEscalation,
		OOMScoreAdj:     a.oomScore(),
		ApparmorProfile: appArmorProfile(a.spec),
		SelinuxLabel:    label,
	}, nil
}

func bind(target, source string, readOnly bool) specs.Mount {
	m := specs.Mount{Destination: path.Clean(target), Type: "bind", Source: source, Options: []string{"rbind"}}
	if readOnly {
		m.Options = append(m.Options, "rro")
	}
	return m
}

// systemMounts are the kernel's filesystems, which every app gets.
func (a *App) systemMounts() []specs.Mount {
	proc, sys := "nosuid,noexec,nodev", "nosuid,noexec,nodev"
	if !a.spec.SecurityContext.Privileged {
		sys += ",ro"
		if a.hidesOthers() {
			proc += ",hidepid=ptraceable"
		}
	}
	terminals := "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620"
	if !a.pod.ids.single() {
		terminals += ",gid=5"
	}
	mounts := []specs.Mount{
		mount.FSSpec("/proc", "proc", proc),
		mount.FSSpec("/dev", "tmpfs", "nosuid,strictatime,mode=755,size=65536k"),
		mount.FSSpec("/dev/pts", "devpts", terminals),
		bind("/dev/shm", shmDir, false),
	}
	// Only a namespace's owner can mount the filesystem that shows it.
	if !rootless() || !a.pod.spec.HostIPC {
		mounts = append(mounts, mount.FSSpec("/dev/mqueue", "mqueue", "nosuid,noexec,nodev"))
	}
	sysfs := mount.FSSpec("/sys", "sysfs", sys)
	if rootless() && a.pod.spec.HostNetwork {
		sysfs = bind("/sys", hostSysDir, true)
	}
	return append(mounts, sysfs, mount.FSSpec(cgroupDir, "cgroup", sys))
}

// hostMounts complete the view of an app that has no rootfs.
func (a *App) hostMounts() []specs.Mount {
	if !seesHost(a.spec) {
		return nil
	}
	mounts := []specs.Mount{
		mount.FSSpec("/tmp", "tmpfs", "nosuid,nodev,mode=1777"),
		mount.FSSpec("/run", "tmpfs", "nosuid,nodev,mode=755"),
		mount.FSSpec("/run/lock", "tmpfs", "nosuid,nodev,noexec,mode=1777"),
	}
	for i, target := range a.pod.submounts {
		mounts = append(mounts, bind(target, mountsDir+"/"+strconv.Itoa(i), true))
	}
	return append(mounts, a.shadowMounts()...)
}

func (a *App) sharedMounts() (mounts []specs.Mount) {
	writableHosts := a.pod.spec.Rules().KubeletHosts && !seesHost(a.spec)
	for _, name := range []string{"/hosts", "/hostname", "/resolv.conf"} {
		writable := !a.hasReadOnlyRoot() || name == "/hosts" && writableHosts
		mounts = append(mounts, bind("/etc"+name, filesDir+name, !writable))
	}
	return mounts
}

// ownMounts are those that the manifest places, outer ones first.
func (a *App) ownMounts() []specs.Mount {
	mounts := []specs.Mount{bind(a.spec.TerminationMessagePath, stageMessage, false)}
	for i, m := range a.spec.VolumeMounts {
		source := a.volumeSource(i)
		if m.SubPath != "" {
			source = subPathSource(i)
		}
		mounts = append(mounts, bind(m.MountPath, source, m.ReadOnly || a.pod.isReadOnly(m.Name)))
	}
	order.By(mounts, func(a, b specs.Mount) int {
		return strings.Count(a.Destination, "/") - strings.Count(b.Destination, "/")
	})
	return mounts
}

func subPathSource(mountIndex int) string { return stageDir + "/subpath-" + strconv.Itoa(mountIndex) }

// maskedPaths are the kubelet's.
func maskedPaths() []string {
	masked := []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
		"/sys/firmware", "/sys/devices/virtual/powercap",
	}
	const cpus = "/sys/devices/system/cpu/"
	if first, _ := filepath.Glob(cpus + "cpu0/thermal_throttle"); first != nil {
		all, _ := filepath.Glob(cpus + "cpu[0-9]*/thermal_throttle")
		masked = append(masked, all...)
	}
	return masked
}

func hostDevices() (nodes []specs.LinuxDevice, err error) {
	all, err := devices.HostDevices()
	if err != nil {
		return nil, fmt.Errorf("list the host's devices: %w", err)
	}
	for _, d := range all {
		nodes = append(nodes, specs.LinuxDevice{
			Path:     d.Path,
			Type:     string(d.Type),
			Major:    d.Major,
			Minor:    d.Minor,
			FileMode: &d.FileMode,
			UID:      &d.Uid,
			GID:      &d.Gid,
		})
	}
	return nodes, nil
}
