// os/signal starts two threads, and makes a round trip to one of them for each
// signal that it is asked for. This handler needs none.
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "notify.h"

static _Atomic uint64_t arrived;
static atomic_int event_fd;

static void note(int number) {
	int saved = errno;
	const uint64_t one = 1;
	if (atomic_fetch_or(&arrived, one << (number - 1)) == 0)
		(void)!write(event_fd, &one, sizeof one);
	errno = saved;
}

void reaper_notify(int fd, int number) {
	struct sigaction action = {.sa_handler = note, .sa_flags = SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	event_fd = fd;
	sigaction(number, &action, NULL);
}

uint64_t reaper_arrivals(void) { return atomic_exchange(&arrived, 0); }

int reaper_is_blocked(int number) {
	sigset_t mask;
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	return sigismember(&mask, number);
}
