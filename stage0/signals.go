package stage0

import (
	"io"
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/reaper"
)

// signals are those that the launcher passes to PID 1.
type signals struct {
	// stops has its own channel, so that a storm of others cannot crowd one out.
	stops, others chan os.Signal
	released      chan struct{}
}

// newSignals catches those that do nothing by default.
func newSignals() *signals {
	s := &signals{make(chan os.Signal, 4), make(chan os.Signal, 16), make(chan struct{})}
	reaper.Notify(s.others, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH)
	return s
}

// signalsFrom catches none: it passes on those that an Owner sends.
func signalsFrom(stops chan os.Signal) *signals {
	return &signals{stops: stops, released: make(chan struct{})}
}

// catch catches the rest.
func (s *signals) catch() {
	if s.others == nil {
		// An Owner catches signals itself, and feeds stops.
		return
	}
	reaper.Notify(s.stops, unix.SIGTERM, unix.SIGINT)
	// Under nohup, a hang-up is not meant for the apps either.
	reaper.Notify(s.others, slices.DeleteFunc(link.ForwardedSignals(), signal.Ignored)...)
}

// An earlyStop is a signal that ended a pod before it had a PID 1.
type earlyStop unix.Signal

func (s earlyStop) Error() string {
	return "stopped by " + unix.SignalName(unix.Signal(s)) + " before any app had started"
}

func (s earlyStop) code() int { return 128 + int(s) }

// takeStop returns an earlyStop if one is waiting.
func (s *signals) takeStop() error {
	select {
	case received := <-s.stops:
		number, _ := received.(unix.Signal)
		return earlyStop(number)
	default:
		return nil
	}
}

// relay writes each of stops, and each other signal, to the link.
func (s *signals) relay(stops <-chan os.Signal, link io.Writer) {
	for {
		var received os.Signal
		select {
		case received = <-stops:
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
