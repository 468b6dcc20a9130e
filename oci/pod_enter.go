package oci

import (
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
)

// PodDir is where PID 1 finds the pod's directory, after Enter.
const PodDir = "/pod"

// The layout of PID 1's root, a tmpfs that holds only what its apps need.
const (
	volumesDir = "/volumes"  // each volume but a hostPath, by name
	rootsDir   = "/roots"    // each distinct rootfs or image layer, by number
	hostDir    = "/host"     // the host's root filesystem
	mountsDir  = "/mounts"   // the filesystems below it, by number
	filesDir   = "/etc"      // hosts, hostname and resolv.conf
	shmDir     = "/shm"      // the pod's /dev/shm
	emptyDir   = "/empty"    // masks directories
	skeleton   = "/skeleton" // mount points, as the lowest layer of each root
	cgroupDir  = cgroup.Root

	// Each run has its own tmpfs here, in a mount namespace of its own.
	stageDir     = "/stage"
	stageRoot    = stageDir + "/root"
	stageMessage = stageDir + "/termination-log"
)

const (
	inert    = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	readOnly = unix.MOUNT_ATTR_RDONLY
)

// Enter is for a new PID 1. It sets up the pod's namespaces and volumes, and
// leaves the host's filesystem for good. In the core, libcontainer is nil.
func Enter(spec *manifest.Pod, host *Host, reporter *report.Reporter, libcontainer ExternalEngine) (*Pod, error) {
	if host.Engine == Libcontainer && libcontainer == nil {
		return nil, errors.New("--engine libcontainer needs the full podinit as PID 1")
	}
	profiles := compileProfiles(spec, host)
	spawn.MarkDontFork()
	// A child has podinit's memory until it execs, and app credentials before that.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become non-dumpable: %w", err)
	}
	unix.Umask(0)
	p := &Pod{
		lineage:      &lineage{mounted: map[string]bool{}, view: host.View, seed: maphash.MakeSeed()},
		volumes:      map[string]string{},
		spec:         spec,
		host:         host,
		reporter:     reporter,
		libcontainer: libcontainer,
		roots:        map[string]string{},
		stateRootsIn: map[string][]string{},
		held:         task.HeldCapabilities(),
		ids:          idsOf(spec),
	}
	if err := errors.Join(p.openUsers(), p.setHostname()); err != nil {
		return nil, err
	}
	if err := p.changeRoot(); err != nil {
		return nil, err
	}
	if err := p.mountKeptRoot(); err != nil {
		return nil, fmt.Errorf("make the container's root: %w", err)
	}
	return p, errors.Join(p.setSysctls(), p.open(profiles))
}

// changeRoot builds the new root on top of the pod's directory.
func (p *Pod) changeRoot() error {
	// Sources are cloned before the new root exists, or one that contains the
	// pod's directory would bring the new root along.
	var imports imports
	defer imports.close()
	if err := p.inspectHost(); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	p.placeVolumes()
	if err := p.cloneSources(&imports); err != nil {
		return err
	}
	options := p.sharedOptions("mode=755,size=16m")
	err := unix.Mount("podinit", p.host.Dir, "tmpfs", unix.MS_NOSUID|unix.MS_STRICTATIME, options)
	if err != nil {
		return fmt.Errorf("mount PID 1's root: %w", err)
	}
	root, err := mount.Open(p.host.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := p.attach(root, imports); err != nil {
		return err
	}
	isFile := func(name string) bool {
		info, err := os.Stat(name)
		return err == nil && !info.IsDir()
	}
	if err := errors.Join(p.setupMounts(root), p.makeVolumes(root, isFile)); err != nil {
		return err
	}
	return root.Pivot()
}

func (p *Pod) attach(root mount.Handle, all imports) error {
	for _, i := range all {
		if err := root.AttachAt(i.target, i.tree); err != nil {
			return fmt.Errorf("%s: %w", i.what, err)
		}
		p.mounted[i.target] = true
	}
	return nil
}

// An imported tree is part of the host's filesystem that the pod needs.
type imported struct {
	what, target string
	tree         mount.Handle
}

// imports are the trees that have been cloned, and wait to be attached in PID 1's root.
type imports []imported

func (all *imports) add(what, source, target string, recursive bool) error {
	tree, err := mount.CloneTree(source, recursive)
	if errors.Is(err, unix.EINVAL) && rootless() {
		return fmt.Errorf("%s: %s has mounts below it, which only the real root can leave out", what, source)
	} else if err != nil {
		return fmt.Errorf("%s: %s: %w", what, source, err)
	}
	*all = append(*all, imported{what, target, tree})
	return nil
}

func (all *imports) close() {
	for _, i := range *all {
		i.tree.Close()
	}
}

// cloneSources clones each part of the host's filesystem that the pod needs and does not yet have, and
// notes where PID 1 will have it.
func (p *Pod) cloneSources(into *imports) error {
	add := func(what, source, target string, recursive bool) error {
		if p.mounted[target] {
			return nil
		}
		return into.add(what, source, target, recursive)
	}
	// addMapped is for the files that apps are to own as the host's users do.
	addMapped := func(what, source, target string, recursive bool) error {
		count := len(*into)
		if err := add(what, source, target, recursive); err != nil || len(*into) == count {
			return err
		}
		if err := p.mapIDs((*into)[count].tree); err != nil {
			return fmt.Errorf("%s: %s: %w", what, source, err)
		}
		return nil
	}
	errs := []error{add("the pod's directory", p.host.Dir, PodDir, false)}
	for _, volume := range p.spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			what, target := "volume "+strconv.Quote(volume.Name), p.volumes[volume.Name]
			errs = append(errs, addMapped(what, p.host.claimDir(p.spec, claim), target, true))
		}
	}
	if dir := p.host.containerDir(p.spec); dir != "" {
		errs = append(errs, add("the container's files", dir, containerDir, false))
	}
	if p.spec.HostIPC {
		errs = append(errs, add("hostIPC", "/dev/shm", shmDir, false))
	}
	if slices.ContainsFunc(p.spec.Apps, seesHost) {
		errs = append(errs, add("the host's root", "/", hostDir, rootless()))
	}
	if rootless() {
		errs = append(errs, add("sysfs", "/sys", hostSysDir, true))
		for _, device := range p.borrowedDevices() {
			errs = append(errs, add("a device", device, device, false))
		}
	}
	for _, app := range p.spec.Apps {
		for _, layer := range layersOf(app) {
			if p.roots[layer] == "" {
				p.roots[layer] = rootsDir + "/" + p.nextSerial()
				p.stateRootsIn[layer] = p.host.View.hiddenIn(layer)
				errs = append(errs, addMapped("app "+strconv.Quote(app.Name), layer, p.roots[layer], false))
			}
		}
	}
	for _, source := range p.host.Submounts {
		if p.host.View.hides(source) {
			continue
		}
		if err := into.add("the host's mount", source, mountsDir+"/"+strconv.Itoa(len(p.submounts)), true); err == nil {
			p.submounts = append(p.submounts, source)
		} else if !errors.Is(err, unix.ENOENT) {
			p.reporter.Warnf("apps with no rootfs will not see %v", err)
		}
	}
	return errors.Join(errs...)
}

// setupMounts gives PID 1 what both engines expect of a host, and what apps share.
func (p *Pod) setupMounts(root mount.Handle) error {
	dirs := []string{
		"/dev", filesDir, stageDir, stageRoot,
		skeleton, skeleton + "/proc", skeleton + "/sys", skeleton + "/dev", skeleton + "/etc",
	}
	for _, dir := range dirs {
		if err := unix.Mkdirat(int(root), dir[1:], 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("make %s: %w", dir, err)
		}
	}
	if !rootless() {
		// It is every app's stdin and file mask, so none may change its mode.
		null := p.host.Dir + "/dev/null"
		err := errors.Join(unix.Mknod(null, unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))), bindReadOnly(null, null))
		if err != nil {
			return fmt.Errorf("make /dev/null: %w", err)
		}
	}
	errs := []error{
		p.writeShadow(p.host.Dir),
		root.NewFSAt("/proc", "proc", inert, ""),
		root.NewFSAt(emptyDir, "tmpfs", unix.MS_RDONLY, p.sharedOptions("nr_blocks=1,nr_inodes=2")),
		root.ShowCgroup(cgroupDir, p.host.Cgroup.Dirs, inert, ""),
	}
	if !p.spec.HostIPC {
		flags := inert
		if p.spec.Rules().ExecutableShm {
			flags &^= unix.MS_NOEXEC
		}
		errs = append(errs, root.NewFSAt(shmDir, "tmpfs", flags, p.sharedOptions("mode=1777,size=65536k")))
	}
	for name, text := range p.networkFiles() {
		errs = append(errs,
			os.WriteFile(p.host.Dir+filesDir+"/"+name, text, 0o644),
			unix.Mknodat(int(root), skeleton[1:]+"/etc/"+name, unix.S_IFREG|0o644, 0))
	}
	for _, dir := range []string{filesDir, skeleton, shmDir} {
		errs = append(errs, p.shiftIDs(root, dir))
	}
	return errors.Join(errs...)
}

// inspectHost notes what specs need to know of the host, while it can be seen.
func (p *Pod) inspectHost() (err error) {
	p.masked = maskedPaths()
	if slices.ContainsFunc(p.spec.Apps, hidesHostSecrets) {
		p.hostSecrets = findHostSecrets()
		if err := p.readShadow(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(p.spec.Apps, func(a *manifest.App) bool { return a.SecurityContext.Privileged }) {
		if p.hostDevices, err = hostDevices(); err != nil {
			return err
		}
	}
	p.devices, err = findDevices(p.spec)
	return err
}
