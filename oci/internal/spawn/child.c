// The child of a fork in a threaded program may take no lock and may not
// allocate, so all that it does here is make syscalls. It has only its steps
// and its stack for sure (see MarkDontFork), so it uses no variable outside them.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "child.h"
#include "slack.h"

#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#define INTO_CGROUP 0x200000000ULL
#define LAST_SIGNAL 64

struct clone3_args {
	uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid, set_tid_size, cgroup;
};

static struct rlimit inherited[RLIM_NLIMITS];

// This runs ahead of the Go runtime, which raises the limit on open files.
__attribute__((constructor)) static void remember_limits(void) {
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		getrlimit(resource, &inherited[resource]);
}

// Once a process has threads, the kernel waits for an RCU grace period each time that it doubles the table of
// descriptors, at 64, 128 and so on. That is 10 to 20 ms in which no thread can open anything.
__attribute__((constructor)) static void widen_descriptor_table(void) {
	const rlim_t wanted = 1024;
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return;
	const int last = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)(limit.rlim_cur < wanted ? limit.rlim_cur : wanted) - 1);
	if (last >= 0)
		close(last);
}

#ifdef M_ARENA_MAX
// glibc would give each thread an arena, for every fork to copy, though Go has
// no use for them.
__attribute__((constructor)) static void share_one_arena(void) { mallopt(M_ARENA_MAX, 1); }
#endif

struct rlimit spawn_inherited_limit(int resource) { return inherited[resource]; }

// _exit could need the dynamic linker's tables.
static _Noreturn void leave(int code) {
	for (;;)
		syscall(SYS_exit_group, code);
}

static void report(int link, int step, int error) {
	struct spawn_report message = {step, error};
	syscall(SYS_write, link, &message, sizeof message);
}

static _Noreturn void fail(int link, int step) {
	report(link, step, errno);
	leave(125);
}

// An ignored or blocked signal would stay so in the new program.
static void reset_signals(void) {
	const uint64_t zeros[4] = {0};
	for (int number = 1; number <= LAST_SIGNAL; number++)
		syscall(SYS_rt_sigaction, number, zeros, NULL, sizeof(uint64_t));
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, sizeof(uint64_t));
}

static long exec_first(char *const *paths, unsigned long argv, unsigned long environment) {
	int verdict = ENOENT;
	for (; *paths; paths++) {
		syscall(SYS_execve, *paths, argv, environment);
		if (errno == EACCES)
			verdict = EACCES;
		else if (errno != ENOENT && errno != ENOTDIR)
			return -1;
	}
	errno = verdict;
	return -1;
}

static void write_pid(char *text) {
	long pid = syscall(SYS_getpid);
	for (long rest = pid / 10; rest; rest /= 10)
		text++;
	for (; pid; pid /= 10)
		*text-- = '0' + pid % 10;
}

// complain is for a child that has no parent to tell. The codes are a shell's.
// runc has one code for all, and Go's words, which start in lower case.
static _Noreturn void complain(const char *subject, int as_runc) {
	int error = errno;
	const char *words = strerror(error);
	const char initial[] = {as_runc ? words[0] | ('a' - 'A') : words[0], 0};
	const char *parts[] = {subject, initial, words + 1, "\n"};
	for (int i = 0; i < 4; i++)
		syscall(SYS_write, STDERR_FILENO, parts[i], strlen(parts[i]));
	leave(as_runc ? 255 : error == ENOENT ? 127 : 126);
}

static void leave_by(int number) { leave(128 + number); }

// The first process of a pid namespace gets only the signals that it handles.
static void heed_signals(void) {
	const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	for (int i = 0; i < 4; i++)
		signal(numbers[i], leave_by);
}

static long receive(int link, void *text, size_t size) {
	char control[CMSG_SPACE(3 * sizeof(int))];
	struct iovec part = {text, size};
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof control,
	};
	syscall(SYS_close_range, 0, 2, 0);
	return syscall(SYS_recvmsg, link, &message, 0);
}

static long take(const struct spawn_step *step, int index, int link) {
	const unsigned long *a = step->args;
	char go_on;
	switch (step->number) {
	case SPAWN_PAUSE:
		report(link, index, 0);
		if ((a[0] ? receive(link, (void *)a[0], a[1]) : syscall(SYS_read, link, &go_on, 1)) < 1)
			leave(125);
		return 0;
	case SPAWN_AWAIT:
		syscall(SYS_close, link);
		if (syscall(SYS_read, a[0], &go_on, 1) != 1)
			leave(125);
		return 0;
	case SPAWN_PID:
		write_pid((char *)a[0]);
		return 0;
	case SPAWN_ROUTINE:
		return ((spawn_routine)a[0])(a + 1, link);
	case SPAWN_EXEC:
		return exec_first((char *const *)a[0], a[1], a[2]);
	default:
		return syscall(step->number, a[0], a[1], a[2], a[3], a[4], a[5]);
	}
}

static void take_all(int link, const struct spawn_step *steps, int first, int end) {
	const struct spawn_step *await = NULL;
	for (int i = first; i < end; i++) {
		if (take(&steps[i], i, link) == -1 && !steps[i].optional)
			await ? complain((const char *)await->args[1], await->args[2]) : fail(link, i);
		if (steps[i].number == SPAWN_AWAIT)
			await = &steps[i];
	}
}

// clone_into returns as fork does, with the child in the cgroup unless that is -1.
static long clone_into(uint64_t flags, int cgroup, int link) {
	if (cgroup >= 0) {
		struct clone3_args args = {
			.flags = flags | INTO_CGROUP,
			.exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD,
			.cgroup = cgroup,
		};
		long pid = syscall(SYS_clone3, &args, sizeof args);
		if (pid >= 0 || (errno != ENOSYS && errno != EPERM))
			return pid;
	}
	// Many containers block clone3. Joining a cgroup after the fork is slower.
	long pid = syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
	if (pid == 0 && cgroup >= 0) {
		long procs = syscall(SYS_openat, cgroup, "cgroup.procs", O_WRONLY | O_CLOEXEC);
		if (procs < 0 || syscall(SYS_write, procs, "0", 1) < 0)
			fail(link, SPAWN_JOIN_STEP);
		syscall(SYS_close, procs);
	}
	return pid;
}

// An intermediate process is this program, started again by Plan.ForkThrough. It ends
// here, before the Go runtime would start.
__attribute__((constructor)) static void become_intermediate(void) {
	const char *number = getenv(SPAWN_SCRIPT_VARIABLE);
	if (!number)
		return;
	int fd = atoi(number);
	const struct spawn_script *script = (void *)SPAWN_SCRIPT_ADDRESS;
	const off_t size = lseek(fd, 0, SEEK_END);
	if (mmap((void *)script, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED_NOREPLACE, fd, 0) != script)
		complain("podinit: read " SPAWN_SCRIPT_VARIABLE ": ", 0);
	const struct spawn_step *steps = (const void *)(script + 1);
	reset_signals();
	take_all(script->link, steps, 0, script->split);
	long pid = clone_into(script->flags | CLONE_PARENT, script->cgroup, script->link);
	if (pid < 0)
		fail(script->link, SPAWN_FORK_STEP);
	if (pid > 0) {
		report(script->link, SPAWN_BORN, pid);
		leave(0);
	}
	close(script->cgroup);
	heed_signals();
	take_all(script->link, steps, script->split, script->count);
	leave(0);
}

static void include_in_forks(const void *start, size_t size) {
	uintptr_t first = (uintptr_t)start & -sysconf(_SC_PAGESIZE);
	madvise((void *)first, (uintptr_t)start + size - first, MADV_DOFORK);
}

// A thread's own variables, errno among them, lie at the top of its stack.
static void include_own_stack(void) {
	static __thread void *stack;
	static __thread size_t size;
	pthread_attr_t attributes;
	if (size == 0 && getpid() != syscall(SYS_gettid) && pthread_getattr_np(pthread_self(), &attributes) == 0) {
		pthread_attr_getstack(&attributes, &stack, &size);
		pthread_attr_destroy(&attributes);
	}
	if (size != 0)
		include_in_forks(stack, size);
}

int spawn_is_static(void) { return getauxval(AT_BASE) == 0; }

// The kernel marks each mapping in the range, and only reports the gaps. The main stack holds the
// arguments that ps shows, and no other mapping is placed within 128 MiB below it.
void spawn_mark_dont_fork(void) {
	extern char edata[];
	const uintptr_t page = sysconf(_SC_PAGESIZE), gap = 64 << 20;
	const uintptr_t first = ((uintptr_t)edata + page - 1) & -page, end = (getauxval(AT_RANDOM) - gap) & -page;
	if (spawn_is_static())
		madvise((void *)first, end - first, MADV_DONTFORK);
}

// Memory is copied, not shared: an OOM kill takes every process that shares
// the victim's memory, and the child is in the app's cgroup before it execs.
long spawn_fork(uint64_t flags, int cgroup, int link, const struct spawn_step *steps, int count, size_t size) {
	include_in_forks(steps, size);
	include_own_stack();
	errno = 0; // has the dynamic linker find errno now
	uint64_t all = ~0ULL, before;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
	slack_before_fork();
	long pid = clone_into(flags, cgroup, link);
	if (pid == 0) {
		reset_signals();
		take_all(link, steps, 0, count);
		leave(0);
	}
	if (pid < 0)
		pid = -errno;
	slack_after_fork();
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
	return pid;
}

struct vfork_work {
	const struct spawn_step *steps;
	int link, count;
};

static int run_vforked(void *argument) {
	const struct vfork_work *work = argument;
	reset_signals();
	take_all(work->link, work->steps, 0, work->count);
	leave(0);
}

long spawn_vfork(uint64_t flags, int link, const struct spawn_step *steps, int count) {
	// The child has this thread's errno too, which is safe while the thread sleeps.
	_Alignas(16) char stack[16 << 10];
	struct vfork_work work = {steps, link, count};
	uint64_t all = ~0ULL, before;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
	slack_before_fork();
	long pid = clone(run_vforked, stack + sizeof stack, flags | CLONE_VM | CLONE_VFORK | SIGCHLD, &work);
	if (pid < 0)
		pid = -errno;
	slack_after_fork();
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
	return pid;
}
