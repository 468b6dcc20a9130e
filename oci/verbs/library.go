package verbs

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"

	"podinit/internal/report"
	"podinit/oci/internal/lifecycle"
)

// Library is what podinit-oci takes from runc's libraries, which only the full program links.
// The verbs in this file, and update, always need it.
type Library interface {
	lifecycle.Library
	// ForwardLog sends what the libraries log to the reporter.
	ForwardLog(to *report.Reporter)
	// SystemdIsAUsers reports whether the systemd that this process can reach is a user's.
	SystemdIsAUsers() bool
	// WriteEvents writes statistics at each interval, and OOM kills, until the container ends.
	// With an interval of 0 it writes the statistics once.
	WriteEvents(out io.Writer, container *lifecycle.Container, interval time.Duration) error
	Features(version string) *features.Features
	ExampleSpec(rootless bool) *specs.Spec
}

// requireLibrary is for a verb that always needs it. It follows the flags, so that the core alone can give help.
func (c *call) requireLibrary() error { return c.runtime.RequireLibrary("`" + c.command() + "`") }

func (c *call) events() error {
	once := c.toggle("stats", "print the statistics once")
	interval := c.flags.Duration("interval", 5*time.Second, "the `time` between statistics")
	container, err := c.container()
	switch {
	case err != nil:
		return err
	case *interval <= 0:
		return errors.New("--interval must be above zero")
	case container.Status() == specs.StateStopped:
		return lifecycle.ErrNotRunning
	case *once:
		*interval = 0
	}
	if err := c.requireLibrary(); err != nil {
		return err
	}
	return c.library.WriteEvents(os.Stdout, container, *interval)
}

func (c *call) features() error {
	if _, err := c.operands(0, 0); err != nil {
		return err
	}
	if err := c.requireLibrary(); err != nil {
		return err
	}
	return printJSON(c.library.Features(c.version), "    ")
}

func (c *call) spec() error {
	dir := c.text("bundle b", ".", "the bundle's `directory`")
	rootless := c.toggle("rootless", "write one that needs no privilege")
	if _, err := c.operands(0, 0); err != nil {
		return err
	}
	if err := c.requireLibrary(); err != nil {
		return err
	}
	text, err := json.MarshalIndent(c.library.ExampleSpec(*rootless), "", "\t")
	if err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(*dir, "config.json"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, '\n'))
	return errors.Join(err, file.Close())
}
