// This is a machine's PID 1. The kernel panics if that process ends, and
// the Go runtime has ways to end that no Go code can catch. So this code takes
// over before the runtime starts, and all Go runs in children of it.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/klog.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "pid1.h"

int podinit_stage;
struct podinit_shared *podinit_shared;
int podinit_signals = -1;

enum { CODE_INTERNAL = 125, NEVER_RAN = -1 };

// In seconds. The longest leaves a slow disk time to take what is cached.
enum { FOREVER = 0, TERM_TIMEOUT = 30, KILL_TIMEOUT = 5, DISK_TIMEOUT = 300 };

// The kernel fixes the inode of its first pid namespace.
static const ino_t INITIAL_PID_NAMESPACE = 0xEFFFFFFC;

static int signal_pipe = -1;

// The host's token ends the last line, which an app therefore cannot imitate.
static char token[65];

// open_proc leaves no mount behind, since this may yet be a container.
static int open_proc(void)
{
	if (access("/proc/self/ns", F_OK) == 0)
		return open("/proc", O_PATH | O_CLOEXEC);
	const int close_on_exec = 1, create = 6;
	int context = syscall(SYS_fsopen, "proc", close_on_exec), proc = -1;
	if (context < 0)
		return -1;
	if (syscall(SYS_fsconfig, context, create, NULL, NULL, 0) == 0)
		proc = syscall(SYS_fsmount, context, close_on_exec, 0);
	close(context);
	return proc;
}

static bool in_initial_pid_namespace(int proc)
{
	struct stat namespace;
	if (fstatat(proc, "self/ns/pid", &namespace, 0) == 0)
		return namespace.st_ino == INITIAL_PID_NAMESPACE;
	// A kernel built without pid namespaces has only the one.
	return errno == ENOENT && fstatat(proc, "self/ns/mnt", &namespace, 0) == 0;
}

// read_command_line takes the token, and reports whether the line asks for a
// reboot. That answer stands only if no stage lives to read the settings.
static bool read_command_line(int proc)
{
	char line[4096] = "";
	int file = openat(proc, "cmdline", O_RDONLY | O_CLOEXEC);
	(void)!read(file, line, sizeof line - 1);
	close(file);
	const char *setting = strstr(line, "podinit.token=");
	if (setting)
		sscanf(setting, "podinit.token=%64[0-9A-Za-z]", token);
	return strstr(line, "podinit.end=reboot");
}

static bool will_reboot(void)
{
	return podinit_shared->reboot && !podinit_shared->power_off;
}

// A root without /dev/console leaves init no stdio, which the Go runtime dies of.
static void open_console(void)
{
	if (fcntl(STDERR_FILENO, F_GETFD) >= 0)
		return;
	mkdir("/dev", 0755);
	mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755");
	int console = open("/dev/console", O_RDWR | O_NOCTTY);
	if (console < 0)
		console = open("/dev/null", O_RDWR);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		dup2(console, fd);
}

static time_t now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec;
}

// await reaps until the child has ended, or with 0 until none is left. It
// returns the child's wait status, or NEVER_RAN.
static int await(pid_t child, int timeout)
{
	sigset_t all;
	sigfillset(&all);
	for (time_t deadline = now() + timeout;;) {
		int status;
		pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
		if (pid > 0 && pid == child)
			return status;
		struct timespec left = {.tv_sec = deadline - now()};
		if (pid < 0 || (timeout != FOREVER && left.tv_sec <= 0))
			return NEVER_RAN;
		if (pid > 0)
			continue;
		int received = sigtimedwait(&all, NULL, timeout == FOREVER ? NULL : &left);
		unsigned char number = received;
		if (received == SIGPWR)
			podinit_shared->power_off = 1;
		if (received > 0 && received != SIGCHLD && received != SIGPIPE)
			(void)!write(signal_pipe, &number, 1);
	}
}

// run_stage returns true in the child, which goes on to start the Go runtime.
static bool run_stage(enum podinit_stage stage, int timeout, int *status)
{
	pid_t child = fork();
	if (child == 0) {
		sigset_t none;
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		podinit_stage = stage;
		return true;
	}
	*status = child < 0 ? NEVER_RAN : await(child, timeout);
	return false;
}

static void end_all_processes(void)
{
	kill(-1, SIGTERM);
	kill(-1, SIGCONT);
	await(0, TERM_TIMEOUT);
	kill(-1, SIGKILL);
	await(0, KILL_TIMEOUT);
}

static void last_words(bool crashed)
{
	sync();
	// Hosts read the exit code from the console, where a kernel message could split it.
	const int console_off = 6;
	klogctl(console_off, NULL, 0);
	if (crashed)
		dprintf(STDERR_FILENO, "podinit: crashed or hung while ending the machine; "
			"disks are synced, but may not be unmounted\n");
	dprintf(STDERR_FILENO, "podinit: exit code %d; %s%s%s\n", podinit_shared->exit_code,
		will_reboot() ? "rebooting" : "powering off", *token ? "; token " : "", token);
	tcdrain(STDERR_FILENO);
}

static _Noreturn void switch_off(bool crashed)
{
	// A dead disk or a stalled console holds up the child alone.
	pid_t child = fork();
	if (child <= 0)
		last_words(crashed);
	if (child == 0)
		_exit(0);
	if (child > 0)
		await(child, DISK_TIMEOUT);
	reboot(will_reboot() ? RB_AUTOBOOT : RB_POWER_OFF);
	for (;;)
		pause();
}

__attribute__((constructor)) static void become_pid1(void)
{
	// A machine's pid 2 is the kernel's. A new pod or container has none yet.
	if (getpid() != 1 || getpgid(2) < 0)
		return;
	int proc = open_proc();
	bool is_machine = proc >= 0 && in_initial_pid_namespace(proc);
	bool reboots = is_machine && read_command_line(proc);
	if (proc >= 0)
		close(proc);
	if (!is_machine)
		return;

	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	reboot(RB_DISABLE_CAD);
	open_console();

	static struct podinit_shared unshared;
	podinit_shared = mmap(NULL, sizeof unshared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int ends[2], status;
	bool equipped = podinit_shared != MAP_FAILED && pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0;
	if (!equipped)
		podinit_shared = &unshared;
	podinit_shared->reboot = reboots;
	podinit_shared->exit_code = CODE_INTERNAL;
	if (!equipped)
		switch_off(true);
	podinit_signals = ends[0];
	signal_pipe = ends[1];

	if (run_stage(PODINIT_BOOT, FOREVER, &podinit_shared->boot_status))
		return;
	end_all_processes();
	if (run_stage(PODINIT_END, DISK_TIMEOUT, &status))
		return;
	switch_off(status != 0);
}
