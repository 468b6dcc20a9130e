// Variables of the environment.
#define ROOTLESS_ENTER "_PODINIT_ROOTLESS"
// This one holds the user's id, across an exec inside the namespace.
#define ROOTLESS_INSIDE "_PODINIT_ROOTLESS_INSIDE"
// This one holds the descriptor of a user namespace to join, in place of a new one.
#define ROOTLESS_JOIN "_PODINIT_ROOTLESS_JOIN"
#define ROOTLESS_UID_MAPPER "_PODINIT_UID_MAPPER"
#define ROOTLESS_GID_MAPPER "_PODINIT_GID_MAPPER"

#define ROOTLESS_MAX_WORDS 128

struct rootless_outcome {
	int tried, error, mapped;
	// These are the ids outside the namespace.
	unsigned uid, gid;
};

extern struct rootless_outcome rootless_outcome;
