// Until podinit catches signals, a TERM should end it. Go does that by raising the
// signal again, which does nothing to a PID 1, and then exits 2. But it first
// calls the handler that it found at its start, which is this one.
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static void leave(int number) {
	if (getpid() == 1)
		_exit(128 + number);
	// This is a fork, such as a machine's boot stage.
	signal(number, SIG_DFL);
	raise(number);
}

__attribute__((constructor)) static void heed_early_stops(void) {
	if (getpid() != 1)
		return;
	const int fatal[] = {SIGTERM, SIGINT, SIGHUP};
	struct sigaction action = {.sa_handler = leave, .sa_flags = SA_ONSTACK}, inherited;
	for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
		if (sigaction(fatal[i], NULL, &inherited) == 0 && inherited.sa_handler == SIG_DFL)
			sigaction(fatal[i], &action, NULL);
}
