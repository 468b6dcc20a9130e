package container

import (
	"bytes"
	"os"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

// signalledFirst starts a PID 1 with a signal pending, which comes as soon as the Go runtime unblocks it.
func signalledFirst(p *podtest.Pod, signal string) *podtest.Pod {
	return asPID1(
		p,
		"",
		noCapabilities+` env --default-signal --block-signal=`+signal+` bash -c '(kill -`+signal+` $$); exec "$@"' bash`,
	)
}

func TestAStopEndsAPID1WhoseRuntimeIsStarting(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "setpriv", "bash")
	for name, code := range map[string]int{"HUP": 129, "INT": 130, "TERM": 143} {
		signalledFirst(podtest.New(t, `apps: [{name: a, command: [sleep, "999"]}]`), name).Start().Ends(code)
		signalledFirst(command(t, linked(t, "tini"), "sleep", "999"), name).Start().Ends(code)
	}
}

func TestAStopEndsAPID1ThatWaitsForItsManifest(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "setpriv")
	p := asPID1(command(t, podtest.Binary(t), "run", "-"), "", noCapabilities)
	read, write, err := os.Pipe()
	p.Must(err)
	defer func() { _ = write.Close() }()
	p.Cmd.Stdin = read
	p.Start().Must(read.Close())
	// This is more than the pipe holds, so podinit is reading by its end.
	_, err = write.Write(bytes.Repeat([]byte("\n"), 17*os.Getpagesize()))
	p.Must(err, p.Cmd.Process.Signal(syscall.SIGTERM))
	p.Ends(143)
}
