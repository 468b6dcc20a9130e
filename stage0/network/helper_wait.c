// A network helper spends nearly all of its life here, before the Go runtime has started: one thread and a few
// pages. When there is something to do this returns, and the Go code does it and executes the program again.
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "helper_wait.h"

// The variable holds a timeout in milliseconds, or -1 for none, and then the descriptors to wait on.
__attribute__((constructor)) static void await_change(void) {
	char *text = getenv(HELPER_WAIT_VARIABLE);
	if (!text)
		return;
	// The kernel has named the process after the descriptor or link that it was executed from.
	prctl(PR_SET_NAME, "podinit-network");
	int timeout = strtol(text, &text, 10);
	struct pollfd watched[HELPER_MAX_WATCHED];
	nfds_t count = 0;
	while (*text == ' ' && count < HELPER_MAX_WATCHED)
		watched[count++] = (struct pollfd){.fd = strtol(text + 1, &text, 10), .events = POLLIN};
	while (poll(watched, count, timeout) < 0 && errno == EINTR) {
	}
}
