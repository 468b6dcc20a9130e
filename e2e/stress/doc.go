// Package stress puts podinit through the fault plan of docs/internals/testing.md: at full
// load and with time bounds under the tag `stress`, and otherwise a quick cut of it.
package stress
