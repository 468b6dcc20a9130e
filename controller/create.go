package controller

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"podinit/manifest"
	"podinit/stage0/pods"
)

// create makes the workload, in place of one of its name that has ended, if there is one.
// That one is left alone until nothing else can be refused.
func (c *controller) create(change *Change, ended *Workload) (*net.UnixListener, error) {
	namesake := pods.Find(c.root, c.name)
	if namesake.Live {
		return nil, fmt.Errorf(
			"a pod named %s is already running; stop it, or give this workload another name with --name", c.name)
	}
	t, err := c.acceptFirst(change)
	if err != nil {
		return nil, err
	}
	if err := c.emptyOutputs(); err != nil {
		return nil, err
	}
	if err := c.begin(nil, os.O_TRUNC); err != nil {
		return nil, err
	}
	if err := c.kind.configure(c.desired); err != nil {
		return nil, err
	}
	listener, err := c.moveIn(namesake, ended, t)
	if err != nil {
		c.kind.close()
		if listener != nil {
			_ = listener.Close()
		}
		return nil, err
	}
	c.note("created", "", "revision 1")
	return listener, nil
}

// acceptFirst checks the first revision, and makes it the desired state in memory.
func (c *controller) acceptFirst(change *Change) (*template, error) {
	// A workload that is too large for a request could never be applied again.
	if err := change.checkSize(); err != nil {
		return nil, err
	}
	t, err := c.prepare(change.Template)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.admit(t, change.Settings), c.checkClaims(change.Workload, t)); err != nil {
		t.release()
		return nil, err
	}
	blank := &desired{
		Version:    formatVersion,
		UID:        cmp.Or(c.options.UID, manifest.NewUID()),
		Created:    time.Now(),
		Generation: 1,
		Workload:   change.Workload,
		Settings:   change.Settings,
	}
	hash := hashOf(t.Revision)
	c.desired = blank.revised(newRevision(hash, change.Workload, t))
	c.templates[hash] = t
	return t, nil
}

// moveIn removes what had the workload's name before, and then makes the socket and stores the workload.
func (c *controller) moveIn(namesake *pods.Pod, ended *Workload, t *template) (*net.UnixListener, error) {
	var err error
	if namesake.Exists() {
		err = namesake.Remove()
	}
	if ended != nil {
		c.inheritRecords(ended)
	}
	err = errors.Join(err, c.empty(), os.Mkdir(c.path(templatesDir), 0o700), os.Mkdir(c.path(resultsDir), 0o700))
	if err != nil {
		return nil, err
	}
	listener, err := c.listen()
	if err != nil {
		return nil, err
	}
	return listener, c.storeDesired(c.desired, t)
}

// begin makes the reporter and the kind, which gets the state that it had saved, if any.
func (c *controller) begin(saved []byte, eventsMode int) (err error) {
	if c.reporter, err = newReporter(c.options, c.path(eventsFile), c.desired.Settings, eventsMode); err != nil {
		return err
	}
	c.holdOutputs()
	c.kind, err = c.traits().newKind(c, saved)
	return err
}
