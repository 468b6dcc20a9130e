#define _GNU_SOURCE
#include "anchor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

// The anchor's descriptors. They replace stdio, whose readers must not wait for it.
enum { LAUNCHER, READ_END, WRITE_END, FIRST_UNUSED };

static void signal_launcher(int signal)
{
	syscall(SYS_pidfd_send_signal, LAUNCHER, signal, NULL, 0);
}

// hold runs in the child of a threaded process, so it makes only syscalls. Every signal is blocked.
static _Noreturn void hold(int pidfd, int read_end, int write_end)
{
	// The terminal's signals are for the launcher alone.
	setsid();
	prctl(PR_SET_NAME, "podinit-anchor");
	dup2(pidfd, LAUNCHER);
	dup2(read_end, READ_END);
	dup2(write_end, WRITE_END);
	syscall(SYS_close_range, FIRST_UNUSED, ~0U, 0);

	sigset_t stops;
	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	struct pollfd watched[] = {
		{ .fd = LAUNCHER, .events = POLLIN },
		{ .fd = signalfd(-1, &stops, 0), .events = POLLIN },
	};
	for (;;) {
		if (poll(watched, 2, -1) < 0)
			continue;
		if (watched[0].revents)
			_exit(0);
		struct signalfd_siginfo received;
		if (read(watched[1].fd, &received, sizeof received) > 0) {
			// The launcher may have had the same signal, and a second INT would kill the apps.
			signal_launcher(SIGTERM);
			signal_launcher(SIGCONT);
		}
	}
}

pid_t anchor_start(int pidfd, int read_end, int write_end)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid_t pid = fork();
	if (pid == 0)
		hold(pidfd, read_end, write_end);
	int fork_error = errno;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = fork_error;
	return pid;
}
