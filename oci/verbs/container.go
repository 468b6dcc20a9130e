package verbs

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/lifecycle"
)

func (c *call) create() error {
	s := c.newSession()
	s.detach = new(true)
	defer s.close()
	_, err := c.makeContainer(s)
	return err
}

// run creates and starts a container. Unless it detaches, it then waits for the end and deletes the
// container.
func (c *call) run() error {
	s := c.newSession()
	s.detach = c.toggle("detach d", "return once the container has started")
	keep := c.toggle("keep", "do not delete the container when it has ended")
	c.toggle("no-subreaper", "accepted for runc's sake: podinit-oci never is one")
	defer s.close()
	container, err := c.makeContainer(s)
	if err != nil {
		return err
	}
	if err = container.Start(); err == nil {
		if *s.detach {
			return nil
		}
		err = s.await()
		if *keep {
			return s.finish(err)
		}
	}
	if err := container.Delete(true); err != nil {
		c.runtime.Reporter.Warn(err)
	}
	return s.finish(err)
}

// makeContainer is the part that create and run share.
func (c *call) makeContainer(s *session) (*lifecycle.Container, error) {
	dir := c.text("bundle b", ".", "the bundle's `directory`")
	noPivot := c.toggle("no-pivot", "enter the root without pivot_root, as on an initramfs")
	noNewKeyring := c.toggle("no-new-keyring", "keep the caller's session keyring")
	operands, err := c.operands(1, 1)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.inheritListeners(), s.anchorPaths()); err != nil {
		return nil, err
	}
	if err := c.runtime.RequireEngine(*noPivot); err != nil {
		return nil, err
	}
	bundle, err := lifecycle.ReadBundle(*dir)
	if err != nil {
		return nil, err
	}
	// The plan may call for the full program, so up to here nothing has been changed or read from stdin.
	plan, err := c.runtime.Plan(operands[0], bundle, *noPivot)
	if err != nil {
		return nil, err
	}
	if err := bundle.Enter(); err != nil {
		return nil, err
	}
	options := lifecycle.CreateOptions{NoNewKeyring: *noNewKeyring, Announce: s.announce}
	if options.Streams, err = s.open(bundle.Spec.Process); err != nil {
		return nil, err
	}
	if options.StandIn, err = c.standIn(operands[0], bundle.Spec, 3+len(options.Extra)); err != nil {
		return nil, err
	}
	return c.runtime.Create(plan, options)
}

func (c *call) onContainer(do func(*lifecycle.Container) error) error {
	container, err := c.container()
	if err != nil {
		return err
	}
	return do(container)
}

func (c *call) start() error  { return c.onContainer((*lifecycle.Container).Start) }
func (c *call) pause() error  { return c.onContainer((*lifecycle.Container).Pause) }
func (c *call) resume() error { return c.onContainer((*lifecycle.Container).Resume) }

func (c *call) kill() error {
	all := c.toggle("all a", "signal every process in the container")
	operands, err := c.operands(1, 2)
	if err != nil {
		return err
	}
	signal, err := parseSignal(append(operands, "TERM")[1])
	if err != nil {
		return err
	}
	container, err := c.runtime.Load(operands[0])
	if err != nil {
		return err
	}
	return container.Kill(signal, *all)
}

func parseSignal(word string) (unix.Signal, error) {
	const lastSignal = 64
	if number, err := strconv.Atoi(word); err == nil && number >= 0 && number <= lastSignal {
		return unix.Signal(number), nil
	}
	if signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(word), "SIG")); signal != 0 {
		return signal, nil
	}
	return 0, fmt.Errorf("unknown signal %q", word)
}

func (c *call) delete() error {
	force := c.toggle("force f", "kill the container first; it is no error if there is none")
	operands, err := c.operands(1, 1)
	if err != nil {
		return err
	}
	return c.runtime.Delete(operands[0], *force)
}
