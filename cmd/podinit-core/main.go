// Command podinit-core is the core: what the start and the life of a pod need. For anything else it hands over to
// the full program, cmd/podinit, which the build appends to the same file.
package main

import (
	"os"

	"podinit/cmd/internal/commands"
	_ "podinit/cmd/podinit-core/internal/quickboot" // Wraps two of the C library's functions.
	_ "podinit/internal/full/loader"                // Boots the full program when it is asked for.
)

// The Makefile has the linker set these.
var version, commit string

func main() {
	os.Exit(commands.Main(commands.Program{Version: version, Commit: commit}))
}
