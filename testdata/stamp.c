// The benchmarks' app. It notes in /out/stamps when its main began, and then:
//   hold   waits for SIGTERM
//   crash  sleeps for argv[2] milliseconds, notes when it dies, and exits 1
//   once   exits 0
//   spin   exits 0 a millisecond later
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long long nanoseconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void stamp(const char *what) {
	const long long now = nanoseconds();
	int out = open("/out/stamps", O_WRONLY | O_APPEND);
	dprintf(out, "%s %lld\n", what, now);
	close(out);
}

static void leave(int signal) { _exit(0); }

int main(int argc, char **argv) {
	signal(SIGTERM, leave);
	stamp("start");
	switch (argv[1][0]) {
	case 'h':
		for (;;)
			pause();
	case 'c':
		usleep(1000 * atoi(argv[2]));
		stamp("death");
		return 1;
	case 's':
		for (const long long end = nanoseconds() + 1000000; nanoseconds() < end;)
			;
	}
	return 0;
}
