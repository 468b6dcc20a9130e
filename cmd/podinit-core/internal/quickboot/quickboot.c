#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

typedef void *(*routine)(void *);

int __real_pthread_create(pthread_t *, const pthread_attr_t *, routine, void *);
int __real_pthread_getattr_np(pthread_t, pthread_attr_t *);

enum { WIDE_SLACK_NS = 1000 * 1000 };

static routine monitor;
// usual_slack is set only on the monitor's thread, and only if that has widened its own.
static __thread int usual_slack;

// The runtime's monitor wakes every 70 microseconds while the program is busy. With a millisecond of
// timer slack it wakes a tenth as often.
static void *run_monitor(void *argument) {
	const int slack = prctl(PR_GET_TIMERSLACK);
	if (slack > 0 && slack < WIDE_SLACK_NS && prctl(PR_SET_TIMERSLACK, WIDE_SLACK_NS) == 0)
		usual_slack = slack;
	return monitor(argument);
}

// The first thread is the monitor. It starts others, which must not pass its slack on to an app.
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, routine run, void *argument) {
	if (monitor == NULL) {
		monitor = run;
		run = run_monitor;
	}
	if (usual_slack != 0)
		prctl(PR_SET_TIMERSLACK, usual_slack);
	const int result = __real_pthread_create(thread, attributes, run, argument);
	if (usual_slack != 0)
		prctl(PR_SET_TIMERSLACK, WIDE_SLACK_NS);
	return result;
}

// The C library reads /proc/self/maps to find the main stack. The runtime only needs a lower bound that it is sure to
// reach, and arguments and environment take at most a quarter of the limit.
int __wrap_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes) {
	const rlim_t usual = 8 << 20;
	struct rlimit limit;
	if (monitor != NULL || getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur < usual)
		return __real_pthread_getattr_np(thread, attributes);
	const uintptr_t top = getauxval(AT_RANDOM) & -sysconf(_SC_PAGESIZE), size = usual / 2;
	pthread_attr_init(attributes);
	return pthread_attr_setstack(attributes, (void *)(top - size), size);
}
