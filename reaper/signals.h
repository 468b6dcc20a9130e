#include <stdint.h>

// This bit marks a signal whose sender is outside the pid namespace.
#define REAPER_FROM_OUTSIDE 0x80

// reaper_catch writes the number of each signal from elsewhere to fd, as a byte.
void reaper_catch(int fd, uint64_t uncaught);
// reaper_taken follows the reading of each.
void reaper_taken(int number);

// reaper_suspend stops this process group as a terminal would. It returns when
// that is continued, or at once if no shell is there to continue it.
void reaper_suspend(int number);

// reaper_give_terminal is tcsetpgrp, but never stops the caller.
void reaper_give_terminal(int fd, int group);
