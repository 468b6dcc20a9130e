// Variables of the environment. The first makes a process the parent, and names the link to whoever started it.
#define PARENT_ROLE "_PODINIT_PARENT"
// A controller is told its link, the table of what is kept, and how its predecessors have fared.
#define PARENT_LINK "_PODINIT_PARENT_LINK"
#define PARENT_TABLE "_PODINIT_PARENT_TABLE"
#define PARENT_CRASHES "_PODINIT_PARENT_CRASHES"
#define PARENT_STOPPING "_PODINIT_PARENT_STOPPING"

// A message on the link is one of these bytes and then a name. A parent outlives upgrades, so they never change.
#define PARENT_KEEP '+'
// The parent answers this with the same message, once it has closed the descriptor.
#define PARENT_DROP '-'
// This asks for a new controller, in place of the sender.
#define PARENT_SUCCEED '>'

#define PARENT_MAX_MESSAGE 512

// The descriptor of this name is the file that controllers are executed from.
#define PARENT_PROGRAM "program"
// A controller has this in place of the parent's first argument.
#define PARENT_CONTROLLER_COMMAND "__controller"
