// The parent keeps descriptors for a controller, and starts that again when it dies. It spends its whole
// life in this constructor, before the Go runtime has started: one thread and a few pages.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "parent.h"

// A controller that dies sooner than this after its start is in a crash loop.
#define STABLE_MS 1000
#define FIRST_DELAY_MS 10
#define MAX_DELAY_MS 5000
// In a shutdown the parent gives up after this many crashes, which leaves the pods to be signalled directly.
#define MAX_CRASHES_IN_SHUTDOWN 3
#define MAX_LOG_BYTES (1 << 20)
#define EXIT_INTERNAL 125

struct kept {
	struct kept *next;
	int fd;
	char name[];
};

struct parent {
	char **argv;
	struct kept *kept;
	// link leads to the controller, or at first to the command that started the parent. It is -1 once closed.
	int link;
	// controller is 0 while there is none. start_at is then when the next is due, or -1 before the first.
	pid_t controller;
	long long started_at, start_at;
	int crashes;
	bool stopping;
	// files is the limit that the parent was started with, which its children get back.
	struct rlimit files;
};

static long long now_ms(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

// find returns the pointer to the entry of that name, or to the end of the list.
static struct kept **find(struct parent *p, const char *name) {
	struct kept **entry = &p->kept;
	while (*entry && strcmp((*entry)->name, name) != 0)
		entry = &(*entry)->next;
	return entry;
}

static void drop(struct parent *p, const char *name) {
	struct kept **entry = find(p, name), *found = *entry;
	if (!found)
		return;
	*entry = found->next;
	close(found->fd);
	free(found);
}

static void keep(struct parent *p, const char *name, int fd) {
	drop(p, name);
	struct kept *entry = malloc(sizeof *entry + strlen(name) + 1);
	if (!entry) {
		close(fd);
		return;
	}
	entry->next = p->kept;
	entry->fd = fd;
	strcpy(entry->name, name);
	p->kept = entry;
}

static void close_link(struct parent *p) {
	if (p->link >= 0)
		close(p->link);
	p->link = -1;
}

// receive acts on one message, and reports whether there was one.
static bool receive(struct parent *p) {
	if (p->link < 0)
		return false;
	char text[PARENT_MAX_MESSAGE + 1];
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
	struct iovec data = {.iov_base = text, .iov_len = PARENT_MAX_MESSAGE};
	struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = sizeof rights};
	const ssize_t size = recvmsg(p->link, &message, MSG_DONTWAIT);
	if (size < 0 && errno == EAGAIN)
		return false;
	// A peer that dies with answers unread gives this error once, ahead of the messages that it had sent.
	if (size < 0 && errno == ECONNRESET)
		return true;
	if (size <= 0) {
		close_link(p);
		return false;
	}
	text[size] = '\0';
	const struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
	if (text[0] == PARENT_KEEP && passed) {
		int fd;
		memcpy(&fd, CMSG_DATA(passed), sizeof fd);
		keep(p, text + 1, fd);
	} else if (text[0] == PARENT_DROP) {
		drop(p, text + 1);
		send(p->link, text, size, MSG_DONTWAIT | MSG_NOSIGNAL);
	} else if (text[0] == PARENT_SUCCEED) {
		close_link(p);
		p->controller = 0;
		p->start_at = now_ms();
	}
	return true;
}

static void set_number(const char *variable, int number) {
	char text[16];
	snprintf(text, sizeof text, "%d", number);
	setenv(variable, text, 1);
}

// become_controller runs in a fork. All that is kept stays open across the exec, and a table names it.
static _Noreturn void become_controller(struct parent *p, int link) {
	const int table = memfd_create("kept", 0);
	bool ready = table >= 0 && fcntl(link, F_SETFD, 0) == 0;
	for (const struct kept *entry = p->kept; ready && entry; entry = entry->next)
		ready = dprintf(table, "%d %s\n", entry->fd, entry->name) > 0;
	set_number(PARENT_LINK, link);
	set_number(PARENT_TABLE, table);
	set_number(PARENT_CRASHES, p->crashes);
	set_number(PARENT_STOPPING, p->stopping);
	setrlimit(RLIMIT_NOFILE, &p->files);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	p->argv[1] = PARENT_CONTROLLER_COMMAND;
	if (ready)
		fexecve((*find(p, PARENT_PROGRAM))->fd, p->argv, environ);
	dprintf(STDERR_FILENO, "podinit: start the controller: %s\n", strerror(errno));
	_exit(EXIT_INTERNAL);
}

// back_off sets when the next controller is due: at once after one that had lasted, and ever later in a crash loop.
static void back_off(struct parent *p) {
	const long long now = now_ms();
	p->controller = 0;
	p->crashes = now - p->started_at >= STABLE_MS ? 1 : p->crashes + 1;
	if (p->stopping && p->crashes > MAX_CRASHES_IN_SHUTDOWN)
		_exit(EXIT_INTERNAL);
	long long delay = p->crashes > 1 ? FIRST_DELAY_MS : 0;
	for (int i = 2; i < p->crashes && delay < MAX_DELAY_MS; i++)
		delay *= 2;
	p->start_at = now + (delay < MAX_DELAY_MS ? delay : MAX_DELAY_MS);
}

static void start_controller(struct parent *p) {
	// The last controller had begun to clear up.
	if (!*find(p, PARENT_PROGRAM))
		_exit(0);
	if (lseek(STDERR_FILENO, 0, SEEK_END) > MAX_LOG_BYTES && ftruncate(STDERR_FILENO, 0) != 0)
		perror("podinit: empty the controller's log");
	p->started_at = now_ms();
	int ends[2];
	p->controller = -1;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
		p->controller = fork();
		if (p->controller == 0)
			become_controller(p, ends[1]);
		close(ends[1]);
		p->link = ends[0];
	}
	if (p->controller < 0) {
		perror("podinit: start the controller");
		close_link(p);
		back_off(p);
	}
}

// reap collects every child that has ended. Those include the pods of earlier controllers.
static void reap(struct parent *p) {
	int status;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		// Its last messages may have asked for a successor.
		while (pid == p->controller && receive(p)) {
		}
		if (pid != p->controller)
			continue;
		if (status == 0)
			_exit(0);
		close_link(p);
		back_off(p);
		if (WIFSIGNALED(status))
			dprintf(STDERR_FILENO, "podinit: the controller was killed by signal %d\n", WTERMSIG(status));
		else
			dprintf(STDERR_FILENO, "podinit: the controller exited with code %d\n", WEXITSTATUS(status));
	}
}

static void take_signal(struct parent *p, int signals) {
	struct signalfd_siginfo received;
	if (read(signals, &received, sizeof received) != sizeof received)
		return;
	if (received.ssi_signo == SIGCHLD) {
		reap(p);
		return;
	}
	if (received.ssi_signo == SIGHUP)
		return;
	p->stopping = true;
	if (p->controller > 0) {
		kill(p->controller, received.ssi_signo);
		kill(p->controller, SIGCONT);
	}
}

// catch_signals returns a descriptor from which the parent's signals are read.
static int catch_signals(void) {
	const int caught[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < sizeof caught / sizeof *caught; i++)
		sigaddset(&set, caught[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	// Were it ignored, the kernel would reap the controller unseen.
	signal(SIGCHLD, SIG_DFL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

__attribute__((constructor)) static void supervise(int argc, char **argv) {
	const char *link = getenv(PARENT_ROLE);
	if (!link || argc < 2)
		return;
	struct parent p = {.argv = argv, .link = atoi(link), .start_at = -1};
	unsetenv(PARENT_ROLE);
	prctl(PR_SET_NAME, "podinit");
	// At a shutdown only the top of a tree is signalled, so the pods of a killed controller must stay in this one.
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	getrlimit(RLIMIT_NOFILE, &p.files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = p.files.rlim_max, .rlim_max = p.files.rlim_max});
	const int signals = catch_signals();
	if (signals < 0) {
		perror("podinit: catch signals");
		_exit(EXIT_INTERNAL);
	}
	for (;;) {
		int timeout = -1;
		if (p.controller == 0 && p.start_at >= 0) {
			const long long left = p.start_at - now_ms();
			if (left <= 0) {
				start_controller(&p);
				continue;
			}
			timeout = left;
		} else if (p.controller == 0 && p.link < 0) {
			// The command died before it had asked for a controller.
			_exit(EXIT_INTERNAL);
		}
		struct pollfd watched[] = {{.fd = p.link, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
		poll(watched, 2, timeout);
		if (watched[0].revents)
			receive(&p);
		if (watched[1].revents)
			take_signal(&p, signals);
	}
}
