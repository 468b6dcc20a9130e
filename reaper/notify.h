#include <stdint.h>

// reaper_notify has a signal noted from now on, and the eventfd written to if it is the first.
void reaper_notify(int fd, int number);

// reaper_arrivals takes the noted signals, of which bit 0 is signal 1.
uint64_t reaper_arrivals(void);

int reaper_is_blocked(int number);
