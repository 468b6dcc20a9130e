package commands

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/console"
	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/manifest/loader"
)

// runsCommand reports whether the operands are `-- COMMAND`, and not manifests.
func runsCommand(c *cli.Context) bool { return c.Args().First() == "--" }

// commandPod makes a pod of one app, named after the program.
func commandPod(c *cli.Context) (*manifest.Pod, error) {
	words := c.Args().Tail()
	if len(words) == 0 || words[0] == "" {
		return nil, errors.New("run needs a command after --, as in `podinit run -- sleep 1`")
	}
	if c.IsSet("image") {
		return nil, errors.New(
			"--image: a command after -- runs on podinit's own files; to run it in an image, write a manifest",
		)
	}
	opts, err := manifestOptions(c)
	if err != nil {
		return nil, err
	}
	// The words need not be text, so they stay out of the manifest.
	const longestName = 40
	source := manifest.Source{
		File: fmt.Sprintf("%.*s", longestName, filepath.Base(words[0])),
		Text: []byte(`{"apps": [{"name": "main", "command": ["true"]}]}`),
	}
	pod, _, err := loader.Load([]manifest.Source{source}, opts, nil)
	if err != nil {
		return nil, err
	}
	app := pod.Apps[0]
	app.Name, app.Command = pod.Name, nil
	for _, word := range words {
		app.Command = append(app.Command, strings.ReplaceAll(word, "$", "$$"))
	}
	return pod, nil
}

// chooseConsole reads -i and -t. `run -- COMMAND` implies -i.
func chooseConsole(c *cli.Context, pod *manifest.Pod, isolated bool) (link.Console, error) {
	wrapped := runsCommand(c)
	stdin, terminal := c.Bool("interactive") || wrapped && !c.Bool("detach"), c.Bool("tty")
	var chosen link.Console
	switch {
	case wrapped && !isolated && terminal:
		chosen.Mode = link.WrappedTerminal
	case wrapped && !isolated && c.IsSet("log-format"):
		chosen.Mode = link.WrappedPiped
	case wrapped && !isolated:
		chosen.Mode = link.WrappedDirect
	case stdin && terminal:
		chosen.Mode = link.Interactive
	case stdin:
		chosen.Mode = link.Piped
	case terminal:
		chosen.Mode = link.Terminal
	default:
		return chosen, nil
	}
	mains := slices.DeleteFunc(slices.Clone(pod.Apps), func(a *manifest.App) bool { return a.Role != manifest.Main })
	switch {
	case len(mains) != 1:
		return chosen, fmt.Errorf(
			"-i and -t need a pod with one main app, and this has %d; use `podinit exec -it` for one of several",
			len(mains),
		)
	case stdin && c.Bool("detach"):
		return chosen, errors.New("-i: a detached pod has no stdin; use `podinit exec -i`")
	case stdin && !wrapped && slices.Contains(c.Args().Slice(), "-"):
		return chosen, errors.New("-i: stdin holds the manifest; name a file")
	}
	chosen.App = mains[0].Name
	if term := os.Getenv("TERM"); terminal && term != "" {
		// The app's own comes later, and so wins.
		mains[0].Env = slices.Insert(mains[0].Env, 0, manifest.EnvVar{Name: "TERM", Value: manifest.Literal(term)})
	}
	return chosen, nil
}

// rawTerminal passes every key on, if stdin is a terminal, and leaves output to
// the pty at the other end.
func rawTerminal() (restore func()) {
	terminal, err := console.ConsoleFromFile(os.Stdin)
	if err != nil || terminal.SetRaw() != nil {
		return func() {}
	}
	if modes, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS); err == nil {
		modes.Oflag &^= unix.OPOST
		_ = unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, modes)
	}
	return func() { _ = terminal.Reset() }
}
