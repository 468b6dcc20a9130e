// Only a process with one thread can enter a user namespace, so this runs ahead
// of the Go runtime, in a program that Enter has executed again.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "enter.h"

struct rootless_outcome rootless_outcome;

// start_mapper forks a child that stays outside the namespace. Once it can read
// a byte from the gate, it runs the command in a variable, one word to a line.
static pid_t start_mapper(const char *variable, const int gate[2]) {
	char *command = getenv(variable), *words[ROOTLESS_MAX_WORDS + 1] = {0}, go;
	if (!command)
		return 0;
	pid_t pid = fork();
	if (pid != 0)
		return pid;
	close(gate[1]);
	for (int i = 0; i < ROOTLESS_MAX_WORDS && command; i++)
		words[i] = strsep(&command, "\n");
	if (read(gate[0], &go, 1) == 1)
		execv(words[0], words);
	_exit(1);
}

static int succeeds(pid_t mapper) {
	int status = 0;
	// With SIGCHLD ignored there is no status; Enter reads the maps in any case.
	while (mapper > 0 && waitpid(mapper, &status, 0) < 0 && errno == EINTR) {
	}
	return mapper >= 0 && status == 0;
}

// join enters the user namespace that Enter has found, if there is one and the kernel allows it.
static int join(void) {
	const char *number = getenv(ROOTLESS_JOIN);
	if (!number)
		return 0;
	int namespace = atoi(number), joined = setns(namespace, CLONE_NEWUSER) == 0;
	close(namespace);
	if (joined && unshare(CLONE_NEWNS) != 0)
		rootless_outcome.error = errno;
	return joined;
}

__attribute__((constructor)) static void enter(void) {
	const char *user = getenv(ROOTLESS_INSIDE);
	if (user) {
		rootless_outcome = (struct rootless_outcome){.tried = 1, .mapped = 1, .uid = strtoul(user, NULL, 10)};
		return;
	}
	if (!getenv(ROOTLESS_ENTER))
		return;
	rootless_outcome = (struct rootless_outcome){.tried = 1, .uid = geteuid(), .gid = getegid()};
	if (join())
		return;
	int gate[2];
	if (pipe2(gate, O_CLOEXEC) != 0) {
		rootless_outcome.error = errno;
		return;
	}
	pid_t users = start_mapper(ROOTLESS_UID_MAPPER, gate), groups = start_mapper(ROOTLESS_GID_MAPPER, gate);
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 || write(gate[1], "go", 2) != 2)
		rootless_outcome.error = errno;
	close(gate[0]);
	close(gate[1]);
	rootless_outcome.mapped = succeeds(users) & succeeds(groups);
}
