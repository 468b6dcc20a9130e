// A keeper is a fork of podinit that never execs. It is the subreaper of one
// command, so all that the command starts stays below it, whatever it does.
// The rules of child.c hold here too.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper.h"

struct directory_entry {
	uint64_t inode, offset;
	unsigned short length;
	unsigned char type;
	char name[];
};

static void tell(int line, int32_t word) { syscall(SYS_sendto, line, &word, sizeof word, MSG_NOSIGNAL, NULL, 0); }

static long number_at(const char *text) {
	long number = 0;
	for (; *text >= '0' && *text <= '9'; text++)
		number = number * 10 + *text - '0';
	return number;
}

static long parent_of(int proc, const char *pid, char *state) {
	char stat[128];
	long dir = syscall(SYS_openat, proc, pid, O_PATH);
	long file = syscall(SYS_openat, dir, "stat", O_RDONLY);
	long length = syscall(SYS_read, file, stat, sizeof stat - 1);
	syscall(SYS_close, file);
	syscall(SYS_close, dir);
	// It reads "PID (NAME) S PARENT ...", and the name may hold anything.
	for (long i = length - 5; i > 0; i--)
		if (stat[i] == ')') {
			stat[length] = 0;
			*state = stat[i + 2];
			return number_at(stat + i + 4);
		}
	return 0;
}

// A child's pid cannot be reused until it is reaped. Its own children move
// here as it dies, and the next call finds them. It reports whether one was alive.
static int kill_children(void) {
	int alive = 0;
	_Alignas(struct directory_entry) char entries[2048];
	long self = syscall(SYS_getpid), proc = syscall(SYS_openat, AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY), length;
	while ((length = syscall(SYS_getdents64, proc, entries, sizeof entries)) > 0)
		for (long at = 0; at < length;) {
			const struct directory_entry *entry = (const void *)(entries + at);
			long pid = number_at(entry->name);
			char state = 0;
			if (pid > 0 && parent_of(proc, entry->name, &state) == self) {
				syscall(SYS_kill, pid, SIGKILL);
				alive |= state != 'Z';
			}
			at += entry->length;
		}
	syscall(SYS_close, proc);
	return alive;
}

// kill_tree reaps nothing, since each pid that it freed would go to a tree that
// forks up to its limit. It gives up on one that is slow to die, whose turn
// comes again, so that the command's status is not held back.
static void kill_tree(int deaths) {
	for (int generations = 256; kill_children() && generations > 0; generations--) {
		struct pollfd awaited = {deaths, POLLIN, 0};
		struct timespec timeout = {1, 0};
		struct signalfd_siginfo death;
		if (syscall(SYS_ppoll, &awaited, 1, &timeout, NULL, 0) <= 0)
			return;
		syscall(SYS_read, deaths, &death, sizeof death);
	}
}

// reap returns once no child is dead, and exits once none is left. The
// command's status is told before it is reaped, so that it cannot be lost: if
// the keeper is killed first, podinit inherits the zombie.
static void reap(int line, long *command) {
	for (int ended = 0;;) {
		siginfo_t death;
		death.si_pid = 0;
		if (syscall(SYS_waitid, P_ALL, 0, &death, WEXITED | WNOHANG | WNOWAIT | __WALL, NULL) < 0)
			syscall(SYS_exit_group, 0);
		if (death.si_pid == 0) {
			if (ended)
				tell(line, 0);
			return;
		}
		if (death.si_pid == *command) {
			tell(line, death.si_code == CLD_EXITED ? W_EXITCODE(death.si_status, 0) : death.si_status);
			ended = 1, *command = 0;
		}
		syscall(SYS_wait4, death.si_pid, NULL, __WALL, NULL);
	}
}

static _Noreturn void keep(int line, int deaths, long command) {
	// Until podinit has opened a pidfd, the command's pid must stay taken.
	char go_on;
	tell(line, command);
	int killing = syscall(SYS_read, line, &go_on, 1) != 1;
	for (;;) {
		struct signalfd_siginfo death;
		syscall(SYS_read, deaths, &death, sizeof death);
		if (killing)
			kill_tree(deaths);
		reap(line, &command);
		// For those that came meanwhile, whose deaths are to wake the keeper.
		if (killing)
			kill_children();
		struct pollfd awaited[] = {{deaths, POLLIN, 0}, {line, POLLIN, 0}};
		syscall(SYS_ppoll, awaited, killing ? 1 : 2, NULL, NULL, 0);
		killing |= awaited[1].revents != 0;
	}
}

long spawn_keeper(const unsigned long *args, int link) {
	(void)link;
	const uint64_t all = ~0ULL, none = 0, child = 1ULL << (SIGCHLD - 1);
	int line = args[0];
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all);
	// What kills podinit's process group must leave the keeper to clear up.
	syscall(SYS_setpgid, 0, 0);
	if (syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
		return -1;
	long deaths = syscall(SYS_signalfd4, -1, &child, sizeof child, SFD_NONBLOCK | SFD_CLOEXEC);
	long command = deaths < 0 ? -1 : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (command <= 0) {
		syscall(SYS_close, deaths);
		syscall(SYS_close, line);
		return command < 0 ? -1 : syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, sizeof none);
	}
	syscall(SYS_prctl, PR_SET_NAME, "podinit-keeper", 0, 0, 0);
	syscall(SYS_dup3, line, 0, 0);
	syscall(SYS_dup3, deaths, 1, 0);
	syscall(SYS_close_range, 2, ~0U, 0);
	keep(0, 1, command);
}

long spawn_foreground(const unsigned long *args, int link) {
	(void)link;
	// A process in the background that asks for the terminal would be stopped.
	const uint64_t stop = 1ULL << (SIGTTOU - 1);
	pid_t group = syscall(SYS_getpid);
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &stop, NULL, sizeof stop);
	syscall(SYS_ioctl, args[0], TIOCSPGRP, &group);
	return syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &stop, NULL, sizeof stop);
}
