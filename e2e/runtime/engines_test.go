package runtime

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// portrait prints all that a process can tell of its confinement.
const portrait = `
grep -E '^(Umask|Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp:|SigBlk|Cpus_allowed_list)' /proc/self/status
cat /proc/self/limits /proc/self/oom_score_adj /proc/sys/kernel/hostname /proc/sys/kernel/domainname /proc/sys/kernel/shmmni /proc/sys/net/ipv4/ip_default_ttl
sed 's/box[0-9][0-9]*/ID/' /proc/self/cgroup; cut -d' ' -f19,41 /proc/self/stat; ionice -p $$
env | sort; pwd; ls /proc/self/fd; ip -o link | cut -d' ' -f2,3
find /dev /mnt /tmp ! -path '/dev/pts/*' 2>/dev/null | sort | xargs stat -c '%N %F %a %u %g %t:%T'
awk '{ kind = "private"; for (i = 7; $i != "-"; i++) kind = kind "," $i; gsub(/:[0-9]+/, "", kind); print "mount", $5, $6, kind, $(i + 1) }' /proc/self/mountinfo | sort
cat /proc/keys /proc/timer_list; ls /sys/firmware; payload syscalls
`

// alike leaves out what docs/reference/oci-runtime.md lists as different.
func alike(picture string, mapped bool) []string {
	different := []string{
		"/sys/fs/cgroup ", "/sys/fs/cgroup/unified ", "/proc/keys ", "/proc/timer_list ", "/sys/firmware ",
		"/sys/dev/block ",
	}
	if mapped {
		different = append(different, "/dev/null ", "/dev/zero ", "/dev/full ", "/dev/tty ", "/dev/random ", "/dev/urandom ")
		// runc makes the IPC namespace before it takes the group of the container's root.
		picture = strings.Replace(picture, "/dev/mqueue directory 1777 0 65534", "/dev/mqueue directory 1777 0 0", 1)
	}
	return slices.DeleteFunc(strings.Split(picture, "\n"), func(line string) bool {
		return slices.ContainsFunc(different, func(name string) bool { return strings.HasPrefix(line, "mount "+name) })
	})
}

// nested makes a mount that holds another, with flags of its own.
func (b *box) nested(name string, flags uintptr) string {
	for _, dir := range []string{name, name + "/inner"} {
		b.must(os.Mkdir(b.path(dir), 0o755), unix.Mount("tmpfs", b.path(dir), "tmpfs", flags, "mode=750"))
	}
	b.Cleanup(func() { _ = unix.Unmount(b.path(name), unix.MNT_DETACH) })
	return b.path(name)
}

func TestEnginesAgreeWithRunc(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name   string
		change func(b *box)
		// newer is for what the installed runc may predate.
		newer bool
	}{
		{"default", func(*box) {}, false},
		{
			"host namespaces", func(b *box) {
				b.Hostname, b.Linux.Namespaces = "", []specs.LinuxNamespace{{Type: "mount"}}
			}, false,
		},
		{"process", func(b *box) {
			p, some := b.Process, []string{"CAP_CHOWN", "CAP_KILL"}
			p.User = specs.User{UID: 65534, GID: 12, AdditionalGids: []uint32{3, 4}, Umask: new(uint32(0o77))}
			p.Cwd, p.NoNewPrivileges, p.OOMScoreAdj = "/made/here", true, new(500)
			p.Env = []string{"PATH=/nowhere", "A=1", "PATH=/bin", "HOME="}
			p.Capabilities.Inheritable, p.Capabilities.Ambient = some, some[:1]
			p.Rlimits = []specs.POSIXRlimit{
				{Type: "RLIMIT_NOFILE", Soft: 50, Hard: 60}, {Type: "RLIMIT_CORE", Soft: 1, Hard: 2},
			}
			b.Linux.Sysctl = map[string]string{"kernel.shmmni": "77", "net/ipv4/ip_default_ttl": "9"}
		}, false},
		{"user namespace", func(b *box) {
			b.mapIDs()
			b.Process.User = specs.User{UID: 7, GID: 12, AdditionalGids: []uint32{3}}
			b.Process.Cwd, b.Process.OOMScoreAdj = "/made/here", new(500)
			b.Linux.Sysctl = map[string]string{"kernel.shmmni": "77", "net.ipv4.ip_default_ttl": "9"}
		}, false},
		{"no capabilities, no seccomp", func(b *box) { b.Process.Capabilities, b.Linux.Seccomp = nil, nil }, false},
		{"a profile older than statx", func(b *box) {
			b.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{
				{Names: []string{"statx", "getpriority"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))},
			}}
		}, false},
		{"devices", func(b *box) {
			b.Linux.Devices = []specs.LinuxDevice{
				{
					Path: "/dev/sub/c", Type: "c", Major: 10, Minor: 229, FileMode: new(os.FileMode(0o640)),
					UID: new(uint32(5)), GID: new(uint32(6)),
				},
				{Path: "/dev/b", Type: "b", Major: 7, Minor: 99}, {Path: "/dev/p", Type: "p"},
			}
		}, false},
		{"mounts", func(b *box) {
			plain, strict := b.nested("plain", 0), b.nested("strict", unix.MS_NOSUID|unix.MS_NOEXEC)
			b.Root.Readonly = true
			b.Mounts = append(b.Mounts,
				mount("/tmp/", "tmpfs", "tmpfs", "size=1m,noatime"), mount("/mnt", "tmpfs", "tmpfs", "ro,mode=711"),
				mount("/mnt/flat", "bind", plain, "bind,nodev"),
				mount("/mnt/top-only", "bind", plain, "rbind,ro,noatime"),
				mount("/mnt/all", "bind", plain, "rbind,rro"), mount("/mnt/kept", "none", strict, "rbind"),
				mount("/mnt/replaced", "bind", strict, "rbind,nodev"),
				mount("/mnt/file", "bind", b.write("file", ""), "bind,rprivate"))
		}, false},
		{"shared", func(b *box) {
			source := b.nested("source", 0)
			b.Linux.RootfsPropagation = "rshared"
			b.Mounts = append(b.Mounts, mount("/mnt/shared", "bind", source, "rbind,rshared"),
				mount("/mnt/slave", "bind", source, "rbind,rslave"))
		}, true},
		{"slave", func(b *box) { b.Linux.RootfsPropagation = "rslave" }, true},
		{"scheduling", func(b *box) {
			b.Domainname, b.Process.Scheduler = "example", &specs.Scheduler{Policy: specs.SchedBatch, Nice: 19}
			b.Process.IOPriority = &specs.LinuxIOPriority{Class: specs.IOPRIO_CLASS_BE, Priority: 6}
		}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			draw := func(engine string) []string {
				b := newBox(t, engine)
				c.change(b)
				return alike(b.run(portrait), b.Linux.UIDMappings != nil)
			}
			ours := draw(fast)
			for _, other := range []string{libcontainer, runc} {
				if other == runc && c.newer {
					continue
				}
				theirs := draw(other)
				if !slices.Equal(ours, theirs) {
					t.Errorf("only fast:\n%s\nonly %s:\n%s", except(ours, theirs), other, except(theirs, ours))
				}
			}
		})
	}
}

func except(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines),
		func(line string) bool { return slices.Contains(others, line) }), "\n")
}

func TestLibcontainerTakesTheRest(t *testing.T) {
	t.Parallel()
	ids := []specs.LinuxIDMapping{{HostID: 100000, Size: 65536}}
	for _, c := range []struct {
		reason, script, want string
		change               func(b *box)
	}{
		{"createContainer hooks in a user namespace", "echo $(cat /proc/self/uid_map)", "0 100000 65536\n", func(b *box) {
			b.mapIDs()
			b.Hooks = &specs.Hooks{CreateContainer: []specs.Hook{{Path: "/bin/true"}}}
		}},
		{
			"linux.personality", "uname -m | grep -c 64; :", "0\n", func(b *box) {
				b.Linux.Personality = &specs.LinuxPersonality{Domain: specs.PerLinux32}
			},
		},
		{
			"the mount at /etc", "ls /etc/passwd", "/etc/passwd\n", func(b *box) {
				b.Mounts = append(b.Mounts, mount("/etc", "tmpfs", "tmpfs", "tmpcopyup"))
			},
		},
		{"the mount at /proc/uptime", "cat /proc/uptime", "0 0", func(b *box) {
			b.Mounts = append(b.Mounts, mount("/proc/uptime", "bind", b.write("uptime", "0 0"), "bind"))
		}},
		{
			"the device at /node", "stat -c %t /node", "1\n", func(b *box) {
				b.Linux.Devices = []specs.LinuxDevice{{Path: "/node", Type: "c", Major: 1, Minor: 3}}
			},
		},
		{"a time namespace", "grep -c 'boottime *77 ' /proc/self/timens_offsets", "1\n", func(b *box) {
			b.Linux.Namespaces = append(b.Linux.Namespaces, specs.LinuxNamespace{Type: "time"})
			b.Linux.TimeOffsets = map[string]specs.LinuxTimeOffset{"boottime": {Secs: 77}}
		}},
		{"the mount at /mapped", "stat -c %u /mapped", "100000\n", func(b *box) {
			mapped := mount("/mapped", "bind", b.nested("source", 0), "bind,idmap")
			mapped.UIDMappings, mapped.GIDMappings = ids, ids
			b.Mounts = append(b.Mounts, mapped)
		}},
		{"a listener in linux.seccomp", "grep Seccomp: /proc/self/status", "Seccomp:\t2\n", func(b *box) {
			b.listen("agent")
			b.Linux.Seccomp = &specs.LinuxSeccomp{
				DefaultAction: specs.ActAllow, ListenerPath: b.path("agent"), Syscalls: []specs.LinuxSyscall{
					{Names: []string{"acct"}, Action: specs.ActNotify},
				},
			}
		}},
		{"--no-pivot", "ls /v", "", func(*box) {}},
	} {
		t.Run(c.reason, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, "auto")
			b.program = append(b.program, "--debug", "--log", b.path("log"))
			c.change(b)
			b.shell(c.script)
			b.save()
			run := []string{"run", b.id}
			if strings.HasPrefix(c.reason, "--") {
				run = append(run, c.reason)
			}
			b.equal(b.do(run...), c.want)
			b.contains(b.read("log"), "engine: libcontainer, for "+c.reason)
			b.refuses("the fast engine cannot do "+c.reason, append([]string{"--engine", fast}, run...)...)
		})
	}
}

func TestTheFastEngineIsTheDefault(t *testing.T) {
	t.Parallel()
	b := newBox(t, "auto")
	b.program = append(b.program, "--debug")
	b.contains(b.run("true"), "engine: fast")
	b.shell("sleep 999")
	b.start()
	// The reason depends on which security modules this host has.
	b.refuses("AppArmor", "exec", "--apparmor", "missing", b.id, "true")
	b.refuses("SELinux", "exec", "--process-label", "missing", b.id, "true")
	b.do("exec", "--apparmor", "unconfined", b.id, "true")
}
