// The Go runtime keeps some signals to itself, crashes on others, and cannot
// tell its own SIGURG from a sender's. This handler stands in front of it.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "signals.h"

// So few of each fit in the pipe together that a storm cannot crowd one out.
#define MOST_PENDING 32

static struct sigaction before[NSIG];
static atomic_int pending[NSIG];
static int pipe_end;

static int is_fault(int number) {
	return number == SIGILL || number == SIGTRAP || number == SIGBUS || number == SIGFPE ||
	       number == SIGSEGV || number == SIGSYS;
}

// handle leaves faults and this process's own signals to the Go runtime, and reports the rest.
static void handle(int number, siginfo_t *info, void *context) {
	int saved = errno, from_kernel = info->si_code > 0;
	unsigned char byte = number | (info->si_code == SI_USER && info->si_pid == 0 ? REAPER_FROM_OUTSIDE : 0);
	const struct sigaction *runtime = &before[number];
	if (from_kernel ? is_fault(number) : info->si_code != SI_QUEUE && info->si_pid == getpid()) {
		if (runtime->sa_handler != SIG_DFL && runtime->sa_handler != SIG_IGN)
			runtime->sa_sigaction(number, info, context);
	} else if (from_kernel && (number == SIGTTIN || number == SIGTTOU)) {
		// A write from the background would be tried again for ever.
		if (number == SIGTTOU)
			signal(number, SIG_IGN);
	} else if (atomic_fetch_add(&pending[number], 1) >= MOST_PENDING || write(pipe_end, &byte, 1) != 1) {
		atomic_fetch_sub(&pending[number], 1);
	}
	errno = saved;
}

// libc keeps 32 and 33 from sigaction, and its posix_spawn leaves them ignored,
// which a child would inherit.
static void heed_reserved(void) {
	for (int number = 32; number <= 33; number++) {
		const uint64_t zeros[4] = {0};
		uint64_t now[4] = {0};
		if (syscall(SYS_rt_sigaction, number, NULL, now, sizeof(uint64_t)) == 0 && now[0] == (uintptr_t)SIG_IGN)
			syscall(SYS_rt_sigaction, number, zeros, NULL, sizeof(uint64_t));
	}
}

void reaper_catch(int fd, uint64_t uncaught) {
	struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	pipe_end = fd;
	heed_reserved();
	for (int number = 1; number < NSIG; number++)
		if (!(uncaught >> (number - 1) & 1) && sigaction(number, NULL, &before[number]) == 0)
			sigaction(number, &action, NULL);
}

void reaper_taken(int number) { atomic_fetch_sub(&pending[number], 1); }

void reaper_suspend(int number) {
	struct sigaction handler, ignore = {.sa_handler = SIG_IGN}, stop = {.sa_handler = SIG_DFL};
	sigaction(number, &ignore, &handler);
	kill(0, number);
	// Sent to this thread, it takes effect before the call returns.
	sigaction(number, &stop, NULL);
	syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), number);
	sigaction(number, &handler, NULL);
}

void reaper_give_terminal(int fd, int group) {
	sigset_t stop, mask;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &stop, &mask);
	tcsetpgrp(fd, group);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}
