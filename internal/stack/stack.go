// Package stack spares a new goroutine the doubling of its stack.
package stack

// Grow gives the calling goroutine a stack of 16 KB at once. Each doubling on the way would have had many frames
// to move, and to look up in tables that a new process has yet to fault in.
func Grow() { withLargeFrame(0) }

// withLargeFrame has the frame whatever its argument, but writes to it only if that is not 0.
//
//go:noinline
func withLargeFrame(index int) byte {
	if index == 0 {
		return 0
	}
	var frame [10 << 10]byte
	frame[index] = 1
	return frame[index/2]
}
