// The sandbox's PID 1 is this program, and stays here, before the Go runtime would start. It holds
// the Pod's namespaces, has the kernel reap its orphans, and ends on TERM or INT, as pause does.
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

// This agrees with holder.go.
#define MARKER "_PODINIT_HOLDER"

// libcontainer can execute only a path, so it leaves the binary open as this descriptor.
#define BINARY_FD 3

__attribute__((constructor(102))) static void hold_if_asked(void) {
	if (getenv(MARKER) == NULL)
		return;
	close(BINARY_FD);
	prctl(PR_SET_NAME, "podinit");
	signal(SIGCHLD, SIG_IGN);
	sigset_t stops;
	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	while (sigwaitinfo(&stops, NULL) < 0) {
	}
	_exit(0);
}
