#ifndef PODINIT_PID1_H
#define PODINIT_PID1_H

enum podinit_stage { PODINIT_NO_MACHINE, PODINIT_BOOT, PODINIT_END };

// Memory that PID 1 shares with its stages. It needs no filesystem, and outlives a crash.
struct podinit_shared {
	int reboot;
	// The power button was pressed, which overrides reboot.
	int power_off;
	int exit_code;
	// The wait status of the boot stage.
	int boot_status;
	char notes[65536];
};

extern int podinit_stage;
extern struct podinit_shared *podinit_shared;
// The boot stage reads a byte from this for each signal that PID 1 gets.
extern int podinit_signals;

#endif
