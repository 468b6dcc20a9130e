#include <sys/types.h>

// anchor_start forks a process that holds both ends of the pipe until the one
// that pidfd names has ended. It returns the child's pid, or -1 with errno set.
pid_t anchor_start(int pidfd, int read_end, int write_end);
