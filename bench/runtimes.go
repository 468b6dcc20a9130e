package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// An ociRuntime is crun or runc, given what podinit gives an app.
type ociRuntime struct {
	*lab
	program string
	seccomp bool
}

func (l *lab) runtime(program string, seccomp bool) *ociRuntime {
	return &ociRuntime{l, program, seccomp}
}

// peer is the path of the current crun or runc, which `make bench` has fetched.
func peer(name string) string { return filepath.Join(os.Getenv("PEERS"), name) }

// peerVersion is as in "crun version 1.27".
func peerVersion(name string) string {
	out, err := exec.Command(peer(name), "--version").Output()
	must(err)
	version, _, _ := strings.Cut(string(out), "\n")
	return version
}

func (r *ociRuntime) command(args ...string) *exec.Cmd {
	return exec.Command(r.program, append([]string{"--root", "/run/bench-" + filepath.Base(r.program)}, args...)...)
}

// bundle writes a container's bundle. With the pid of a first container, it
// shares that one's network, IPC and UTS namespaces, as in a pod.
func (r *ociRuntime) bundle(id, first string, args ...string) string {
	capabilities := strings.Fields(`CAP_AUDIT_WRITE CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_KILL CAP_MKNOD
		CAP_NET_BIND_SERVICE CAP_NET_RAW CAP_SETFCAP CAP_SETGID CAP_SETPCAP CAP_SETUID CAP_SYS_CHROOT`)
	mount := func(target, kind, source, options string) specs.Mount {
		return specs.Mount{Destination: target, Type: kind, Source: source, Options: strings.Split(options, ",")}
	}
	spec := &specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: r.path("rootfs")},
		Process: &specs.Process{
			Args: append([]string{"/stamp"}, args...),
			Cwd:  "/",
			Env:  []string{"HOME=/"},
			Capabilities: &specs.LinuxCapabilities{
				Bounding:  capabilities,
				Effective: capabilities,
				Permitted: capabilities,
			},
		},
		Mounts: []specs.Mount{
			mount("/proc", "proc", "proc", "nosuid,noexec,nodev"),
			mount("/dev", "tmpfs", "tmpfs", "nosuid,strictatime,mode=755,size=65536k"),
			mount("/dev/pts", "devpts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
			mount("/dev/shm", "tmpfs", "shm", "nosuid,noexec,nodev,mode=1777,size=65536k"),
			mount("/dev/mqueue", "mqueue", "mqueue", "nosuid,noexec,nodev"),
			mount("/sys", "sysfs", "sysfs", "nosuid,noexec,nodev,ro"),
			mount("/sys/fs/cgroup", "cgroup", "cgroup", "nosuid,noexec,nodev,ro"),
			mount("/out", "bind", r.path("out"), "rbind"),
		},
		Linux: &specs.Linux{
			CgroupsPath: "/bench-" + id,
			Namespaces:  []specs.LinuxNamespace{{Type: "mount"}, {Type: "cgroup"}, {Type: "pid"}},
			Resources: &specs.LinuxResources{
				Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}},
				Memory:  &specs.LinuxMemory{Limit: new(int64(memoryLimit))},
				CPU:     &specs.LinuxCPU{Quota: new(int64(milliCPU * 100)), Period: new(uint64(100_000))},
				Pids:    &specs.LinuxPids{Limit: new(int64(pidsLimit))},
			},
			MaskedPaths: strings.Fields(
				`/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats
				/proc/sched_debug /proc/scsi /proc/timer_list /proc/timer_stats
				/sys/firmware /sys/devices/virtual/powercap`,
			),
			ReadonlyPaths: strings.Fields("/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"),
		},
	}
	for kind, file := range map[specs.LinuxNamespaceType]string{"network": "net", "ipc": "ipc", "uts": "uts"} {
		namespace := specs.LinuxNamespace{Type: kind}
		if first != "" {
			namespace.Path = "/proc/" + first + "/ns/" + file
		}
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, namespace)
	}
	if r.seccomp {
		var err error
		spec.Linux.Seccomp, err = seccomp.GetDefaultProfile(spec)
		must(err)
	}
	text, err := json.Marshal(spec)
	must(err)
	r.write("bundles/"+id+"/config.json", string(text))
	return r.path("bundles/" + id)
}

// startFirst returns the pid of a pod's first container, and how long it took.
func (r *ociRuntime) startFirst() (pid string, took time.Duration) {
	cmd := r.command("run", "--detach", "--pid-file", r.path("pid"), "--bundle", r.bundle("0", "", "hold"), "0")
	began := now()
	r.runPeer(cmd)
	took = r.await("start", 1) - began
	text, err := os.ReadFile(r.path("pid"))
	must(err)
	return string(text), took
}

func (r *ociRuntime) remove(containers int) {
	for id := containers - 1; id >= 0; id-- {
		r.runPeer(r.command("delete", "--force", strconv.Itoa(id)))
	}
	r.forget()
}

// start starts one container, and then the rest at once. The time to write
// their bundles is left out.
func (r *ociRuntime) start(containers int) time.Duration {
	defer r.remove(containers)
	first, took := r.startFirst()
	if containers == 1 {
		return took
	}
	var rest []*exec.Cmd
	for id := 1; id < containers; id++ {
		rest = append(
			rest,
			r.command("run", "--detach", "--bundle", r.bundle(fmt.Sprint(id), first, "hold"), fmt.Sprint(id)),
		)
	}
	began := now()
	for _, cmd := range rest {
		defer finish(r.startPeer(cmd), 0)
	}
	return took + r.await("start", len(rest)) - began
}

// restart runs a container again, in a pod that stays, as soon as the runtime has ended.
func (r *ociRuntime) restart() time.Duration {
	defer r.remove(1)
	first, _ := r.startFirst()
	bundle := r.bundle("1", first, "crash", lifetime)
	finish(r.startPeer(r.command("run", "--bundle", bundle, "1")), 1)
	defer finish(r.startPeer(r.command("run", "--bundle", bundle, "1")), 1)
	died := r.await("death", 1)
	return r.await("start", 1) - died
}

func (r *ociRuntime) exec() time.Duration { return r.timeExec("once") }

func (r *ociRuntime) probe() time.Duration { return r.timeExec("spin") - spinTime }

func (r *ociRuntime) timeExec(verb string) time.Duration {
	defer r.remove(1)
	r.startFirst()
	time.Sleep(quietGap)
	began := now()
	for range probeRepeats {
		r.runPeer(r.command("exec", "0", "/stamp", verb))
	}
	return (now() - began) / probeRepeats
}
