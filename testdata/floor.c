// The benchmarks' floor: the kernel's part of a pod, and nothing else. It makes the namespaces, cgroups,
// layer, mounts and masks that podinit gives an app, and confines /stamp as podinit does. It reads no
// manifest, checks no path, keeps no record and has no second program to boot. On cgroup v2 it sets no limits.
//
//   floor DIR filter PID      copies the seccomp filter of a process to DIR/filter
//   floor DIR hold APPS       runs a pod until SIGTERM
//   floor DIR restart MS      the same, with one app that crashes after MS and is forked again
//   floor DIR probe COUNT     the same, with one app and that many probes
//   floor DIR job PODS WIDTH  runs pods of one brief app, WIDTH at once
//
// DIR holds rootfs and out.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(call) ((call) < 0 ? err(1, "%s", #call) : (void)0)
#define EACH(name, ...) for (const char *const *name = (const char *const[]){__VA_ARGS__, NULL}; *name; name++)
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define INTO_CGROUP 0x200000000ULL
// Docker's fourteen.
#define CAPABILITIES 0xa80425fbU

static const char *dir, *mode;
static char *number;
// The hierarchies that podinit uses. On cgroup v2 there is one, with no name.
static const char *hierarchies[6];
static struct sock_filter instructions[BPF_MAXINSNS];
static struct sock_fprog filter = {.filter = instructions};

static char *text(const char *format, ...) {
	char *made;
	va_list values;
	va_start(values, format);
	MUST(vasprintf(&made, format, values));
	va_end(values);
	return made;
}

static char *cgroup(const char *hierarchy, const char *name) { return text("/sys/fs/cgroup/%s/%s", hierarchy, name); }

static int is_v2(const char *hierarchy) { return !*hierarchy || !strcmp(hierarchy, "unified"); }

// These are the descriptors by which a child joins a cgroup.
struct cgroup {
	int tasks[4], count, unified;
};

static struct cgroup make_group(const char *name) {
	struct cgroup g = {.unified = -1};
	for (const char **h = hierarchies; *h; h++) {
		MUST(mkdir(cgroup(*h, name), 0755));
		if (is_v2(*h))
			MUST(g.unified = open(cgroup(*h, name), O_RDONLY | O_CLOEXEC));
		else
			MUST(g.tasks[g.count++] = open(text("%s/tasks", cgroup(*h, name)), O_WRONLY | O_CLOEXEC));
	}
	return g;
}

static void remove_group(const char *name) {
	for (const char **h = hierarchies; *h; h++)
		MUST(rmdir(cgroup(*h, name)));
}

static pid_t fork_into(const struct cgroup *g, uint64_t namespaces) {
	// This is struct clone_args: the flags, the signal of the exit, and the cgroup.
	uint64_t args[11] = {[0] = namespaces, [4] = SIGCHLD};
	if (g != NULL && g->unified >= 0) {
		args[0] |= INTO_CGROUP;
		args[10] = g->unified;
	}
	pid_t pid;
	MUST(pid = syscall(SYS_clone3, args, sizeof args));
	for (int i = 0; pid == 0 && g != NULL && i < g->count; i++)
		MUST(write(g->tasks[i], "0", 1));
	return pid;
}

static void set(const char *hierarchy, const char *name, const char *file, const char *const *values) {
	int fd;
	MUST(fd = open(text("%s/%s", cgroup(hierarchy, name), file), O_WRONLY));
	for (; *values; values++)
		MUST(write(fd, *values, strlen(*values)));
	close(fd);
}

#define SET(hierarchy, name, file, ...) set(hierarchy, name, file, (const char *const[]){__VA_ARGS__, NULL})

static void limit(const char *name) {
	if (is_v2(hierarchies[0]))
		return;
	SET("memory", name, "memory.limit_in_bytes", "67108864");
	SET("cpu", name, "cpu.cfs_quota_us", "100000");
	SET("pids", name, "pids.max", "128");
	SET("devices", name, "devices.deny", "a *:* rwm");
	SET("devices", name, "devices.allow", "c *:* m", "b *:* m", "c 1:3 rwm", "c 1:8 rwm", "c 1:7 rwm", "c 5:0 rwm",
	    "c 1:5 rwm", "c 1:9 rwm", "c 136:* rwm", "c 5:2 rwm", "c 10:200 rwm");
}

static void new_fs(const char *type, const char *target, int flags, const char *options) {
	mkdir(target, 0755);
	MUST(mount(type, target, type, flags, options));
}

// cover does nothing where this kernel has no such path.
static void cover(const char *source, const char *target, int read_only) {
	if (mount(source, target, NULL, MS_BIND, NULL) == 0 && read_only)
		MUST(mount(NULL, target, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | INERT, NULL));
}

static void fill_dev(void) {
	const struct {
		const char *name;
		int major, minor;
	} nodes[] = {{"null", 1, 3}, {"random", 1, 8}, {"full", 1, 7}, {"tty", 5, 0}, {"zero", 1, 5}, {"urandom", 1, 9}};
	new_fs("tmpfs", "dev", MS_NOSUID | MS_STRICTATIME, "mode=755,size=65536k");
	for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++)
		MUST(mknod(text("dev/%s", nodes[i].name), S_IFCHR | 0666, makedev(nodes[i].major, nodes[i].minor)));
	EACH(name, "dev/fd", "dev/stdin", "dev/stdout", "dev/stderr", "dev/ptmx")
		MUST(symlink("/proc/self/fd", *name));
	new_fs("devpts", "dev/pts", MS_NOSUID | MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,gid=5");
	new_fs("mqueue", "dev/mqueue", INERT, NULL);
	MUST(mkdir("dev/shm", 0755));
	cover("/dev/shm", "dev/shm", 0);
	MUST(mknod("dev/termination-log", S_IFREG | 0644, 0));
	cover("/dev/null", "dev/termination-log", 0);
}

static void enter_root(const char *name) {
	const char *layer = text("%s/%s", dir, name);
	MUST(mkdir(layer, 0700));
	MUST(chdir(layer));
	MUST(mkdir("upper", 0755));
	MUST(mkdir("work", 0700));
	const char *options = text("volatile,lowerdir=%s/rootfs:%s/skeleton,upperdir=upper,workdir=work", dir, dir);
	MUST(mount("overlay", layer, "overlay", 0, options));
	MUST(chdir(layer));
	new_fs("proc", "proc", INERT, NULL);
	fill_dev();
	new_fs("sysfs", "sys", INERT | MS_RDONLY, NULL);
	if (*hierarchies[0])
		new_fs("tmpfs", "sys/fs/cgroup", INERT, "mode=755");
	for (const char **h = hierarchies; *h; h++) {
		mkdir(cgroup(*h, "") + 1, 0755);
		cover(cgroup(*h, name), cgroup(*h, "") + 1, 1);
	}
	EACH(file, "/etc/hosts", "/etc/hostname", "/etc/resolv.conf")
		cover("/etc/hosts", *file + 1, 0);
	cover(text("%s/out", dir), "out", 0);
	EACH(path, "proc/bus", "proc/fs", "proc/irq", "proc/sys", "proc/sysrq-trigger")
		cover(*path, *path, 1);
	EACH(path, "proc/interrupts", "proc/kcore", "proc/keys", "proc/latency_stats", "proc/sched_debug",
	     "proc/timer_list", "proc/timer_stats")
		cover("/dev/null", *path, 0);
	EACH(path, "proc/acpi", "proc/asound", "proc/scsi", "sys/firmware", "sys/devices/virtual/powercap")
		cover(text("%s/rootfs/sys", dir), *path, 0);
	MUST(syscall(SYS_pivot_root, ".", "."));
	MUST(umount2(".", MNT_DETACH));
}

static pid_t start(const struct cgroup *g, char *verb) {
	pid_t pid = fork_into(g, 0);
	if (pid > 0)
		return pid;
	MUST(unshare(CLONE_NEWCGROUP));
	MUST(setsid());
	syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
	MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter));
	for (int bit = 0; bit <= CAP_LAST_CAP; bit++)
		if (!((uint64_t)CAPABILITIES >> bit & 1))
			prctl(PR_CAPBSET_DROP, bit);
	MUST(setgroups(0, NULL));
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct granted[2] = {{.effective = CAPABILITIES, .permitted = CAPABILITIES}};
	MUST(syscall(SYS_capset, &header, granted));
	MUST(execve("/stamp", (char *[]){"/stamp", verb, number, NULL}, (char *[]){NULL}));
	return -1;
}

// run_app is the init of an app's pid namespace. It keeps the app's mounts for a restart.
static _Noreturn void run_app(const char *name) {
	const struct cgroup g = make_group(name);
	limit(name);
	enter_root(name);
	while (!strcmp(mode, "restart"))
		waitpid(start(&g, "crash"), NULL, 0);
	const pid_t app = start(&g, !strcmp(mode, "job") ? "once" : "hold");
	if (!strcmp(mode, "probe")) {
		usleep(100 * 1000);
		for (int left = atoi(number); left > 0; left--)
			waitpid(start(&g, "spin"), NULL, 0);
	}
	waitpid(app, NULL, 0);
	_exit(0);
}

static _Noreturn void run_pid1(const char *pod, int apps) {
	struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
	MUST(ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &loopback));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	for (int i = 0; i < apps; i++)
		if (fork_into(NULL, CLONE_NEWNS | CLONE_NEWPID) == 0)
			run_app(text("%s/%d", pod, i));
	while (wait(NULL) > 0)
		;
	_exit(0);
}

static int remove_entry(const char *path, const struct stat *stat, int kind, struct FTW *walk) { return remove(path); }

static pid_t pid1;

static void stop(int signal) { kill(pid1, SIGKILL); }

static void run_pod(int apps) {
	const char *pod = text("floor-%d", getpid());
	MUST(mkdir(text("%s/%s", dir, pod), 0700));
	const struct cgroup g = make_group(pod);
	pid1 = fork_into(&g, CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS);
	if (pid1 == 0)
		run_pid1(pod, apps);
	signal(SIGTERM, stop);
	MUST(waitpid(pid1, NULL, 0));
	closefrom(STDERR_FILENO + 1);
	for (int i = 0; i < apps; i++)
		remove_group(text("%s/%d", pod, i));
	remove_group(pod);
	MUST(nftw(text("%s/%s", dir, pod), remove_entry, 16, FTW_DEPTH | FTW_PHYS));
}

static void run_job(int pods, int width) {
	for (int worker = 0; worker < width; worker++)
		if (fork() == 0) {
			for (int i = worker; i < pods; i += width)
				run_pod(1);
			_exit(0);
		}
	while (wait(NULL) > 0)
		;
}

static void copy_filter(pid_t pid) {
	MUST(ptrace(PTRACE_ATTACH, pid, 0, 0));
	MUST(waitpid(pid, NULL, 0));
	long count;
	MUST(count = ptrace(PTRACE_SECCOMP_GET_FILTER, pid, 0, instructions));
	MUST(write(creat(text("%s/filter", dir), 0600), instructions, count * sizeof *instructions));
	MUST(ptrace(PTRACE_DETACH, pid, 0, 0));
}

int main(int argc, char **argv) {
	if (argc < 4)
		errx(2, "see the head of floor.c");
	dir = argv[1], mode = argv[2], number = argv[3];
	if (!strcmp(mode, "filter")) {
		copy_filter(atoi(number));
		return 0;
	}
	const int file = open(text("%s/filter", dir), O_RDONLY | O_CLOEXEC);
	filter.len = read(file, instructions, sizeof instructions) / sizeof *instructions;
	const char **next = hierarchies;
	EACH(name, "pids", "devices", "memory", "cpu", "unified")
		if (access(cgroup(*name, "cgroup.procs"), F_OK) == 0)
			*next++ = *name;
	if (next == hierarchies)
		*next = "";
	if (!strcmp(mode, "job"))
		run_job(atoi(number), argc > 4 ? atoi(argv[4]) : 1);
	else
		run_pod(!strcmp(mode, "hold") ? atoi(number) : 1);
	return 0;
}
