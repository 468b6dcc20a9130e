package container

import (
	"strings"
	"testing"

	"github.com/containerd/console"
	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

// isolations gives test the flags and the app's fields for each way to run a pod.
func isolations(t *testing.T, test func(t *testing.T, fields string, flags ...string)) {
	t.Parallel()
	for name, flags := range map[string][]string{"none": {"--isolation", "none"}, "fast": nil, "libcontainer": {"--engine", "libcontainer"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "none" {
				test(t, "", flags...)
			} else {
				test(t, "rootfs: fs, ", flags...)
			}
		})
	}
}

func TestStdinGoesToTheMainAppAcrossRestarts(t *testing.T) {
	isolations(t, func(t *testing.T, fields string, flags ...string) {
		p := podtest.New(t, `
apps:
- {`+fields+`name: first, role: init, command: [cat]}
- {`+fields+`name: a, onFailure: restart, command: `+shell(`read line || exit 0; echo "got $line"; exit 1`)+`}`, append(flags, "-i")...)
		p.Cmd.Stdin = strings.NewReader("one\ntwo\n")
		p.Start().Ends(0).Equal(p.Stdout(), "a     | got one\na     | got two\n")
	})
}

func TestTheMainAppGetsATerminalOfItsOwn(t *testing.T) {
	isolations(t, func(t *testing.T, fields string, flags ...string) {
		p := podtest.New(t, `
apps:
- {`+fields+`name: first, role: init, command: [echo, hi]}
- {`+fields+`name: a, command: `+shell(`stty size; printf 'prompt> '; read line; echo "got $line"
	trap 'stty size' WINCH; trap 'exit 6' INT; echo waits; `+idle)+`}`, append(flags, "-it")...)
		s := onTerminal(t, p).shows("31 97\r\nprompt> ").press("typed\r").shows("got typed\r\nwaits")
		p.Must(s.Resize(console.WinSize{Height: 40, Width: 50}))
		// Had podinit been interrupted, the app's code would not count.
		s.shows("40 50").press("\x03").shows("failed (exit 6)")
		p.Ends(6)
		if text := strings.ReplaceAll(s.text(), "\r\n", ""); strings.ContainsAny(text, "\r\n") {
			p.Fatalf("a line does not end with one carriage return: %q", s.text())
		}
		modes, err := unix.IoctlGetTermios(int(s.Fd()), unix.TCGETS)
		p.Must(err)
		if modes.Lflag&unix.ICANON == 0 || modes.Oflag&unix.OPOST == 0 {
			p.Fatalf("the terminal was left raw")
		}
	})
}

func TestATerminalPassesAllOutputAndTheEndOfInput(t *testing.T) {
	isolations(t, func(t *testing.T, fields string, flags ...string) {
		p := podtest.New(
			t,
			`apps: [{`+fields+`name: a, command: `+shell(`test -t 0 && cat >/dev/null && seq 20000; exit 3`)+`}]`,
			append(flags, "-it")...)
		p.Cmd.Stdin = strings.NewReader("")
		p.Start().Ends(3)
		if !strings.HasSuffix(p.Stdout(), "\r\n20000\r\n") || strings.Count(p.Stdout(), "\n") != 20000 {
			p.Fatalf("output was lost")
		}
	})
}

func TestConsoleFlagsThatCannotWork(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 125, `apps: [{name: a, command: [cat]}, {name: b, command: [cat]}]`, "-t")
	p.Contains(p.Stderr(), "one main app, and this has 2")
	p = podtest.Run(t, 125, `apps: [{name: a, command: [cat]}]`, "-i", "-d")
	p.Contains(p.Stderr(), "a detached pod has no stdin")
}

func TestACommandCanBeIsolated(t *testing.T) {
	t.Parallel()
	p := command(t, podtest.Binary(t), "run", "--isolation", "pod", "--", "sh", "-c", "hostname; cat")
	p.Cmd.Stdin = strings.NewReader("in\n")
	p.Start().Ends(0).Equal(p.Stdout(), "sh\nin\n")
}
