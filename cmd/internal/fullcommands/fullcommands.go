// Package fullcommands carries out what only the full program can: the commands that
// help to write manifests, the fetching of images, initramfs, and all that concerns workloads.
//
// Package commands parses their flags, and hands over to the full program before it calls these hooks.
package fullcommands

// Commands implements commands.FullCommands.
type Commands struct{}

// Workloads implements commands.Workloads.
type Workloads struct{}
