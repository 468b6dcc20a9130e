#include <stdint.h>
#include <stdlib.h>
#include <sys/resource.h>

// Steps that are not one syscall.
enum {
	// Tell the parent, then wait for a byte from it. With a buffer at args[0], of
	// args[1] bytes, wait for text and three descriptors, which become 0, 1 and 2.
	SPAWN_PAUSE = -1,
	// execve each of a null-ended list of paths, as execvp does.
	SPAWN_EXEC = -2,
	// Write the child's pid, in decimal, over the zero bytes at args[0].
	SPAWN_PID = -3,
	// Call the spawn_routine at args[0] with the other arguments.
	SPAWN_ROUTINE = -4,
	// Leave the parent, and wait for a byte on descriptor args[0]. A later
	// failure goes to stderr, after the text at args[1]. If args[2] is set, it is told as runc would.
	SPAWN_AWAIT = -5,
};

// A routine returns as a syscall does. link is the socket to the parent.
typedef long (*spawn_routine)(const unsigned long *args, int link);

// What a report names in place of a step.
enum {
	SPAWN_JOIN_STEP = -1,
	SPAWN_FORK_STEP = -2,
	// No failure: the report's error is the child's pid.
	SPAWN_BORN = -3,
};

struct spawn_step {
	long number;
	unsigned long args[6];
	long optional;
};

// A report with no error is a pause.
struct spawn_report {
	int32_t step, error;
};

// spawn_fork returns the child's pid, or a negative errno. The steps begin a
// block of size bytes, which holds all that they point to.
long spawn_fork(uint64_t flags, int cgroup, int link, const struct spawn_step *steps, int count, size_t size);

// spawn_vfork is spawn_fork for a child that shares its parent's memory. It returns once
// the child has executed its program or ended.
long spawn_vfork(uint64_t flags, int link, const struct spawn_step *steps, int count);

// spawn_mark_dont_fork leaves all that a static program has allocated out of forks, but for
// its main stack. It does nothing in any other program.
void spawn_mark_dont_fork(void);
int spawn_is_static(void);

// A script is a plan for an intermediate process: it takes the steps before split itself,
// and forks a sibling for the rest.
struct spawn_script {
	uint64_t flags;
	int32_t cgroup, link, split, count;
};

// The variable names a descriptor that holds a script, its steps and their
// data, laid out for this address.
#define SPAWN_SCRIPT_VARIABLE "_PODINIT_SCRIPT"
#define SPAWN_SCRIPT_ADDRESS 0x2000000000UL

struct rlimit spawn_inherited_limit(int resource);
