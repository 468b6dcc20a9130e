package stage0

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"podinit/internal/link"
	"podinit/manifest"
)

// console decides what the pod's main app gets of podinit's own stdio. With a terminal, the app also gets TERM.
func (request *Request) console(pod *manifest.Pod, isolated bool) (link.Console, error) {
	readsStdin := request.Interactive || request.IsCommand && !request.Detach
	mode := request.consoleMode(readsStdin, isolated)
	if mode == link.NoConsole {
		return link.Console{}, nil
	}
	mains := slices.DeleteFunc(slices.Clone(pod.Apps), func(a *manifest.App) bool { return a.Role != manifest.Main })
	switch {
	case len(mains) != 1:
		return link.Console{}, fmt.Errorf("-i and -t need a pod with one main app, and this has %d; "+
			"use `podinit exec -it` for one of several", len(mains))
	case readsStdin && request.Detach:
		return link.Console{}, errors.New("-i: a detached pod has no stdin; use `podinit exec -i`")
	case readsStdin && request.ManifestOnStdin:
		return link.Console{}, errors.New("-i: stdin holds the manifest; name a file")
	}
	app := mains[0]
	if term := os.Getenv("TERM"); request.TTY && term != "" {
		// The app's own comes later, and so wins.
		app.Env = slices.Insert(app.Env, 0, manifest.EnvVar{Name: "TERM", Value: manifest.Literal(term)})
	}
	return link.Console{App: app.Name, Mode: mode}, nil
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
