package runspec

import (
	"io"
	"os"
	"path"
	"reflect"
	"slices"
	"testing"

	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/configs/validate"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// These tests hold the package to runc's specconv and validate.

func TestMain(m *testing.M) {
	logrus.SetOutput(io.Discard)
	os.Exit(m.Run())
}

// baseSpec returns a spec that the fast engine takes.
func baseSpec() *specs.Spec {
	return &specs.Spec{
		Root:    &specs.Root{Path: "/"},
		Process: &specs.Process{},
		Mounts:  []specs.Mount{{Destination: "/dev", Type: "tmpfs"}},
		Linux:   &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.MountNamespace}}},
	}
}

// parseBoth fails the test unless both accept the spec, or both refuse it. Then it returns nil.
func parseBoth(t *rapid.T, spec *specs.Spec) (*Config, *configs.Config) {
	dir, err := unix.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	ours, err := Parse(spec, dir)
	theirs, theirErr := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{Spec: spec, CgroupName: "id"})
	if (err == nil) != (theirErr == nil) {
		t.Fatalf("Parse: %v; specconv: %v", err, theirErr)
	}
	if err != nil {
		return nil, nil
	}
	return ours, theirs
}

func equal[T any](t *rapid.T, what string, ours, theirs T) {
	t.Helper()
	if !reflect.DeepEqual(ours, theirs) {
		t.Fatalf("%s: %+v, and runc has %+v", what, ours, theirs)
	}
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func sameMount(t *rapid.T, given specs.Mount) {
	spec := baseSpec()
	spec.Mounts = []specs.Mount{given}
	ours, theirs := parseBoth(t, spec)
	if ours == nil {
		return
	}
	m := theirs.Mounts[0]
	equal(t, "mount", *ours.Mounts[0], Mount{
		Source:        m.Source,
		Destination:   path.Join("/", m.Destination),
		Type:          m.Device,
		IDMapped:      m.IDMapping != nil,
		IDMappedBelow: m.IDMapping != nil && m.IDMapping.Recursive,
		Flags:         m.Flags,
		ClearedFlags:  m.ClearedFlags,
		Propagation:   m.PropagationFlags,
		Recursive:     m.RecAttr,
		Data:          m.Data,
		extended:      m.Extensions != 0 || m.IDMapping != nil,
	})
}

// mountOptions include all that specconv knows, so one that a later runc adds is noticed.
func mountOptions() []string {
	return append(specconv.KnownMountOptions(), "idmap", "ridmap", "size=1m", "mode=755", "r", "rr", "")
}

func TestEachPairOfMountOptions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// One check covers each first option, so a hundred leave few pairs out.
		second := oneOf(t, "second", mountOptions()...)
		for _, first := range mountOptions() {
			sameMount(t, specs.Mount{Destination: "/m", Options: []string{first}})
			sameMount(t, specs.Mount{Destination: "/m", Options: []string{first, second}})
			sameMount(t, specs.Mount{Destination: "/m", Options: []string{second, first}})
		}
	})
}

func TestMounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := append(mountOptions(), slices.Repeat([]string{"bind", "rbind"}, 5)...)
		sameMount(t, specs.Mount{
			Destination: oneOf(t, "destination", "/m", "m/", "/m//n", "/\x00"),
			Source:      oneOf(t, "source", "/s", "s", "../s", "", "s\x00"),
			Type:        oneOf(t, "type", "tmpfs", "bind", "none", ""),
			Options:     rapid.SliceOfN(rapid.SampledFrom(options), 0, 8).Draw(t, "options"),
			UIDMappings: oneOf(t, "mappings", nil, nil, []specs.LinuxIDMapping{}),
		})
	})
}

func TestDevicesAndTheirRules(t *testing.T) {
	device := rapid.Custom(func(t *rapid.T) specs.LinuxDevice {
		return specs.LinuxDevice{
			Path:     oneOf(t, "path", "/dev/null", "/dev/tty", "/dev/other", ""),
			Type:     oneOf(t, "type", "c", "c", "u", "b", "p", "x"),
			Major:    7,
			Minor:    8,
			FileMode: oneOf(t, "mode", nil, new(os.FileMode(0o4640)), new(os.FileMode(unix.S_IFBLK|0o600))),
			UID:      oneOf(t, "uid", nil, new(uint32(5))),
			GID:      oneOf(t, "gid", nil, new(uint32(6))),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		spec := baseSpec()
		spec.Linux.Devices = rapid.SliceOfN(device, 0, 3).Draw(t, "devices")
		ours, theirs := parseBoth(t, spec)
		if ours == nil {
			return
		}
		var nodes []Device
		for _, d := range theirs.Devices {
			kind := map[rune]uint32{'c': unix.S_IFCHR, 'b': unix.S_IFBLK, 'p': unix.S_IFIFO}[rune(d.Type)]
			nodes = append(nodes, Device{d.Path, kind | uint32(d.FileMode), d.Major, d.Minor, d.Uid, d.Gid})
		}
		equal(t, "nodes", ours.Devices, nodes)

		var rules []specs.LinuxDeviceCgroup
		for _, r := range theirs.Cgroups.Devices {
			rules = append(rules, specs.LinuxDeviceCgroup{
				Allow:  r.Allow,
				Type:   string(r.Type),
				Major:  &r.Major,
				Minor:  &r.Minor,
				Access: string(r.Permissions),
			})
		}
		equal(t, "rules", Resources(spec.Linux).Devices, rules)
	})
}

func TestRootNamespacesAndCgroupName(t *testing.T) {
	namespace := rapid.Custom(func(t *rapid.T) specs.LinuxNamespace {
		// A user namespace needs id maps, which only libcontainer reads.
		kinds := slices.DeleteFunc(specconv.KnownNamespaces(), func(kind string) bool { return kind == "user" })
		kind := oneOf(t, "type", append(kinds, "other")...)
		return specs.LinuxNamespace{Type: specs.LinuxNamespaceType(kind), Path: oneOf(t, "path", "", "/ns")}
	})
	rapid.Check(t, func(t *rapid.T) {
		spec := baseSpec()
		spec.Root.Path = oneOf(t, "root", "/r", "r", "../r")
		spec.Linux.RootfsPropagation = oneOf(t, "propagation", "", "", "rslave", "shared", "runbindable", "private",
			"ro")
		spec.Linux.Namespaces = rapid.SliceOfN(namespace, 0, 3).Draw(t, "namespaces")
		spec.Linux.CgroupsPath = oneOf(t, "cgroup", "", "/a/b", "a/b/", "../../a", "/../a", "a/../..", "/", "..")
		ours, theirs := parseBoth(t, spec)
		if ours == nil {
			return
		}
		equal(t, "root", ours.Rootfs, theirs.Rootfs)
		equal(t, "propagation", ours.RootPropagation, theirs.RootPropagation)
		equal(t, "cgroup", CgroupName(spec.Linux, "id"), theirs.Cgroups.Path+theirs.Cgroups.Name)
		for i, n := range theirs.Namespaces {
			kind := ours.Namespaces[i].Type
			equal(t, "flag", CloneFlag(kind), n.Syscall())
			equal(t, "path", ours.Namespaces.PathOf(kind), n.Path)
			equal(t, "new", ours.Namespaces.Makes(kind), theirs.Namespaces.IsPrivate(n.Type))
		}
	})
}

// sameVerdict fails the test unless Check refuses a spec just when runc does.
func sameVerdict(t *rapid.T, spec *specs.Spec) {
	config, err := Parse(spec, "/")
	if err != nil || Obstacle(spec, config) != "" {
		t.Fatalf("the spec is not for the fast engine: %v", err)
	}
	theirs, theirErr := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{Spec: spec})
	if theirErr == nil {
		theirErr = validate.Validate(theirs)
	}
	if err := Check(spec); (err == nil) != (theirErr == nil) {
		t.Fatalf("Check: %v; runc: %v", err, theirErr)
	}
}

func TestWhatCouldChangeTheHostIsRefused(t *testing.T) {
	sysctls := []string{
		"kernel.msgmax", "kernel.msgmnb", "kernel.msgmni", "kernel.sem", "kernel.shmall", "kernel.shmmax",
		"kernel.shmmni", "kernel.shm_rmid_forced", "kernel/sem", "fs.mqueue.msg_max", "fs/mqueue/msg_max",
		"fs.mqueue", "net.core.somaxconn", "net/ipv4/conf/eth0.1/rp_filter", "network", "kernel.domainname",
		"kernel.hostname", "kernel.panic", "user.max_pid_namespaces", "vm.swappiness", "",
	}
	rapid.Check(t, func(t *rapid.T) {
		spec := baseSpec()
		for _, kind := range []specs.LinuxNamespaceType{"ipc", "uts", "network", "cgroup"} {
			// Only the paths' identity is looked at, so any other file stands for another namespace.
			joined := oneOf(t, string(kind), "none", "", "/proc/self/ns/net", "/proc/self/ns/ipc", "/missing")
			if joined != "none" && (kind != "cgroup" || joined == "") {
				spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: kind, Path: joined})
			}
		}
		for _, name := range sysctls {
			spec.Linux.Sysctl = map[string]string{name: "1"}
			sameVerdict(t, spec)
		}
		spec.Linux.Sysctl = nil
		spec.Hostname = oneOf(t, "hostname", "", "h")
		spec.Domainname = oneOf(t, "domainname", "", "d")
		sameVerdict(t, spec)
	})
}

func TestScheduler(t *testing.T) {
	policies := []specs.LinuxSchedulerPolicy{
		specs.SchedOther, specs.SchedFIFO, specs.SchedRR, specs.SchedBatch, specs.SchedISO, specs.SchedIdle,
		specs.SchedDeadline, "", "SCHED_X",
	}
	flags := rapid.SampledFrom([]specs.LinuxSchedulerFlag{
		specs.SchedFlagResetOnFork, specs.SchedFlagReclaim, specs.SchedFlagDLOverrun, specs.SchedFlagKeepPolicy,
		specs.SchedFlagKeepParams, specs.SchedFlagUtilClampMin, specs.SchedFlagUtilClampMax, "X",
	})
	rapid.Check(t, func(t *rapid.T) {
		scheduler := &specs.Scheduler{
			Nice:     oneOf[int32](t, "nice", 0, 0, -21, -20, 19, 20),
			Priority: oneOf[int32](t, "priority", 0, 0, 1),
			Runtime:  oneOf[uint64](t, "runtime", 0, 0, 0, 2),
			Deadline: oneOf[uint64](t, "deadline", 0, 0, 0, 3),
			Period:   oneOf[uint64](t, "period", 0, 0, 0, 4),
			Flags:    rapid.SliceOfN(flags, 0, 2).Draw(t, "flags"),
		}
		for _, scheduler.Policy = range policies {
			spec := baseSpec()
			spec.Process.Scheduler = scheduler
			sameVerdict(t, spec)
			ours, _ := SchedulerAttributes(scheduler)
			theirs, _ := configs.ToSchedAttr(scheduler)
			equal(t, "attributes", ours, theirs)
		}
	})
}

func TestIOPriorityAndCPUs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := baseSpec()
		spec.Process.IOPriority = &specs.LinuxIOPriority{
			Class:    oneOf(t, "class", specs.IOPRIO_CLASS_RT, specs.IOPRIO_CLASS_BE, specs.IOPRIO_CLASS_IDLE, ""),
			Priority: oneOf(t, "priority", -1, 0, 7, 8),
		}
		sameVerdict(t, spec)

		list := rapid.StringMatching(`( ?(0|3|1023|1024|x|)(-(0|3|1023|1024|))?,?){1,3}`).Draw(t, "cpus")
		ours, _ := ParseCPUs(list)
		theirs, _ := configs.ToCPUSet(list)
		equal(t, "CPUs", ours, theirs)
		spec = baseSpec()
		spec.Process.ExecCPUAffinity = oneOf(t, "when", &specs.CPUAffinity{Initial: list},
			&specs.CPUAffinity{Final: list})
		sameVerdict(t, spec)
	})
}
