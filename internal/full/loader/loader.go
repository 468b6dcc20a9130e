// Package loader maps the full program and jumps to it, when the environment asks for that.
// It runs as a C constructor, before the Go runtime starts. Only the core imports it.
package loader

import "C"
