package reaper

// #include "notify.h"
import "C"

import (
	"math/bits"
	"os"
	"os/signal"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// listeners is global because signal handlers are.
var listeners struct {
	sync.Mutex
	// eventfd is what the handler writes to, once started is set.
	eventfd  int
	started  bool
	bySignal map[unix.Signal][]chan<- os.Signal
}

// Notify is signal.Notify without its threads, which are a twentieth of a pod's
// start. It cannot be undone, and os/signal sees no more of these signals.
func Notify(c chan<- os.Signal, signals ...os.Signal) {
	l := &listeners
	l.Lock()
	defer l.Unlock()
	if !l.started {
		var err error
		if l.eventfd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
			l.started, l.bySignal = true, map[unix.Signal][]chan<- os.Signal{}
			go deliver(os.NewFile(uintptr(l.eventfd), "signals"))
		}
	}
	for _, wanted := range signals {
		// A signal that this program inherited as blocked needs a thread that unblocks it.
		if number, _ := wanted.(unix.Signal); l.started && C.reaper_is_blocked(C.int(number)) == 0 {
			if !slices.Contains(l.bySignal[number], c) {
				l.bySignal[number] = append(l.bySignal[number], c)
			}
			C.reaper_notify(C.int(l.eventfd), C.int(number))
		} else {
			signal.Notify(c, wanted)
		}
	}
}

// deliver passes the signals that the handler has noted to their listeners.
func deliver(eventfd *os.File) {
	for count := make([]byte, 8); ; {
		_, _ = eventfd.Read(count)
		listeners.Lock()
		for arrived := uint64(C.reaper_arrivals()); arrived != 0; arrived &= arrived - 1 {
			number := unix.Signal(bits.TrailingZeros64(arrived) + 1)
			for _, c := range listeners.bySignal[number] {
				select {
				case c <- number:
				default:
				}
			}
		}
		listeners.Unlock()
	}
}
