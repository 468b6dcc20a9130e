package reaper

// #include "signals.h"
import "C"

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// CatchSignals calls take, in order, for every signal that another process or a
// terminal sends, but for SIGCHLD and the uncaught. outside says that the sender is
// not in this pid namespace. CatchSignals may be called once.
func CatchSignals(take func(signal unix.Signal, outside bool), uncaught ...unix.Signal) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return fmt.Errorf("make a pipe: %w", err)
	}
	mask := uint64(1) << (unix.SIGCHLD - 1)
	for _, signal := range uncaught {
		mask |= 1 << (signal - 1)
	}
	C.reaper_catch(C.int(ends[1]), C.uint64_t(mask))
	go func() {
		pipe := os.NewFile(uintptr(ends[0]), "signals")
		for numbers := make([]byte, 64); ; {
			n, err := pipe.Read(numbers)
			if err != nil {
				return
			}
			for _, marked := range numbers[:n] {
				number := marked &^ C.REAPER_FROM_OUTSIDE
				take(unix.Signal(number), number != marked)
				C.reaper_taken(C.int(number))
			}
		}
	}()
	return nil
}
