package stage0

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/manifest"
)

// console decides what the pod's main app gets of podinit's own stdio. With a terminal, the app also gets TERM.
func (request *Request) console(pod *manifest.Pod, isolated bool) (link.Console, error) {
	if pod.CommandApp() != "" && !request.Detach {
		return request.foregroundConsole(pod, isolated), nil
	}
	readsStdin := request.Interactive || request.IsCommand && !request.Detach
	mode := request.consoleMode(readsStdin, isolated)
	if mode == link.NoConsole {
		return link.Console{}, nil
	}
	mains := slices.DeleteFunc(slices.Clone(pod.Apps), func(a *manifest.App) bool {
		return a.Role != manifest.Main || a.Dormant || pod.CommandApp() != "" && a.Name != pod.CommandApp()
	})
	switch {
	case len(mains) != 1:
		return link.Console{}, fmt.Errorf("-i and -t need a pod with one main app, and this has %d; "+
			"use `podinit exec -it` for one of several", len(mains))
	case readsStdin && request.Detach:
		return link.Console{}, errors.New("-i: a detached pod has no stdin; use `podinit exec -i`")
	case readsStdin && request.ManifestOnStdin:
		return link.Console{}, errors.New("-i: stdin holds the manifest; name a file")
	}
	if request.TTY {
		giveTerm(mains[0])
	}
	return link.Console{App: mains[0].Name, Mode: mode}, nil
}

// giveTerm gives an app the type of podinit's terminal.
func giveTerm(app *manifest.App) {
	if term := os.Getenv("TERM"); term != "" {
		// The app's own comes later, and so wins.
		app.Env = slices.Insert(app.Env, 0, manifest.EnvVar{Name: "TERM", Value: manifest.Literal(term)})
	}
}

// foregroundConsole gives the command of `run FILE -- COMMAND` podinit's stdio. An isolated one gets a pty in place
// of podinit's terminal.
func (request *Request) foregroundConsole(pod *manifest.Pod, isolated bool) link.Console {
	console := link.Console{App: pod.CommandApp(), Mode: link.Piped, Foreground: true}
	switch {
	case request.TTY, isolated && isTerminal(unix.Stdin) && isTerminal(unix.Stdout):
		console.Mode = link.Interactive
		giveTerm(pod.Apps[slices.Index(pod.AppNames(), console.App)])
	case !isolated:
		console.Mode = link.Supervised
	}
	return console
}

func isTerminal(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}

func (request *Request) consoleMode(readsStdin, isolated bool) link.ConsoleMode {
	wrapped := request.IsCommand && !isolated
	switch {
	case wrapped && request.TTY:
		return link.WrappedTerminal
	case wrapped && request.LogFormat != "":
		return link.WrappedPiped
	case wrapped:
		return link.WrappedDirect
	case readsStdin && request.TTY:
		return link.Interactive
	case readsStdin:
		return link.Piped
	case request.TTY:
		return link.Terminal
	default:
		return link.NoConsole
	}
}
