package stage0

import (
	"io"
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/stage1"
)

// signals are those that the launcher passes to PID 1.
type signals struct {
	// stops has its own channel, so that a storm of others cannot crowd one out.
	stops, others    chan os.Signal
	caught, released chan struct{}
}

// catchSignals works in the background, since each signal takes a round trip
// to a thread of the runtime.
func catchSignals() *signals {
	s := &signals{make(chan os.Signal, 4), make(chan os.Signal, 16), make(chan struct{}), make(chan struct{})}
	go func() {
		defer close(s.caught)
		signal.Notify(s.stops, unix.SIGTERM, unix.SIGINT)
		// Under nohup, a hang-up is not meant for the apps either.
		signal.Notify(s.others, slices.DeleteFunc(stage1.Forwarded(), signal.Ignored)...)
	}()
	return s
}

// awaitCaught must come before anything is made that a signal would leave behind.
func (s *signals) awaitCaught() { <-s.caught }

func (s *signals) relay(link io.Writer) {
	for {
		var received os.Signal
		select {
		case received = <-s.stops:
		case received = <-s.others:
		case <-s.released:
			return
		}
		number, _ := received.(unix.Signal)
		_, _ = link.Write([]byte{byte(number)})
	}
}

// release ends the relay. Signals stay caught, so that a late one cannot
// replace the pod's exit code.
func (s *signals) release() { close(s.released) }
