package controller

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"podinit/manifest"
	"podinit/stage0/pods"
)

// create leaves an ended workload of the same name alone until nothing else can be refused.
func (c *controller) create(change *Change, ended *Workload) (listener *net.UnixListener, err error) {
	namesake := pods.Find(c.root, c.name)
	if namesake.Live {
		return nil, fmt.Errorf(
			"a pod named %s is already running; stop it, or give this workload another name with --name",
			c.name,
		)
	}
	// Or else it could never be applied again.
	if err := change.checkSize(); err != nil {
		return nil, err
	}
	t, err := c.prepare(change.Template)
	if err != nil {
		return nil, err
	}
	first, err := revisionOf(change, t)
	if err = errors.Join(err, c.admit(t, change.Settings), c.checkClaims(change.Workload, t)); err != nil {
		return nil, err
	}
	c.desired = (&desired{
		Version: formatVersion, UID: manifest.NewUID(), Created: time.Now(), Generation: 1, Workload: change.Workload, Settings: change.Settings,
	}).revised(first)
	c.templates[first.Hash] = t
	if err = c.emptyOutputs(); err == nil {
		err = c.begin(nil, os.O_TRUNC)
	}
	if err == nil {
		err = c.kind.configure(c.desired)
	}
	if err != nil {
		return nil, err
	}
	if namesake.Exists() {
		err = namesake.Remove()
	}
	if ended != nil {
		c.inheritRecords(ended)
	}
	if err = errors.Join(
		err,
		c.empty(),
		os.Mkdir(c.path(templatesDir), 0o700),
		os.Mkdir(c.path(resultsDir), 0o700),
	); err == nil {
		listener, err = c.listen()
	}
	if err == nil {
		err = c.storeDesired(c.desired, t)
	}
	if err != nil {
		c.kind.close()
		return nil, err
	}
	c.note("created", "", "revision 1")
	return listener, nil
}

func (c *controller) begin(saved []byte, eventsMode int) (err error) {
	if c.reporter, err = newReporter(c.options, c.path(eventsFile), c.desired.Settings, eventsMode); err != nil {
		return err
	}
	c.holdOutputs()
	c.kind, err = c.traits().newKind(c, saved)
	return err
}
