package controller

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"podinit/internal/atomicfile"

	"golang.org/x/sys/unix"
)

// adoptionTimeout bounds the wait for a pod that does not answer. It then counts as not ready.
const adoptionTimeout = 5 * time.Second

// adopt takes the place of a controller that was killed, and returns the workload's new socket.
func (c *controller) adopt(w *Workload) (*net.UnixListener, error) {
	c.desired, c.records, c.cause = w.desired, w.progress.Records, w.progress.Stop
	c.dependencies.gate, c.lent = w.progress.Gate, c.awaitPredecessors()
	for _, r := range c.revisions() {
		t, err := c.loadTemplate(w, r.Hash)
		if err != nil {
			return nil, fmt.Errorf("revision %d of %s: %w", r.Number, w.desired.Workload, c.adviseRemoval(err))
		}
		c.templates[r.Hash] = t
	}
	if stored := c.desired.Workload; stored.ReplacementStated == nil {
		stored.ReplacementStated = c.sample(c.current().Hash).Workload().ReplacementStated
	}
	// A revision that the operator has since forbidden fails as each pod starts.
	_ = c.admit(c.templates[c.current().Hash], c.desired.Settings)
	if c.desired.Settings.Attached && c.cause == nil {
		c.cause = &stopCause{Signal: int(unix.SIGTERM), Text: "its launcher died"}
	}
	if err := c.begin(w.progress.Kind, os.O_APPEND); err != nil {
		return nil, fmt.Errorf("adopt %s: %w", w.desired.Workload, c.adviseRemoval(err))
	}
	c.reopenPorts(time.Now())
	c.group.parent.DropUnused(c.keptPort(""))
	listener, err := c.listen()
	if err != nil {
		c.kind.close()
		return nil, err
	}
	if c.stopping() {
		c.reporter.hurry()
	}
	if w.progress.Resumed {
		c.note("resumed", "", "it was started again")
	} else {
		c.note("adopted", "", fmt.Sprintf("a new controller has taken over %d pods", len(w.progress.Pods)))
	}
	c.sweep(".", func(name string) bool { return !atomicfile.IsDraft(name) })
	c.sweep(resultsDir, func(name string) bool { return slices.Contains(w.LivePods(), name) })
	c.sweep(templatesDir, func(hash string) bool { return c.templates[hash] != nil })
	c.adoptPods(w.progress.Pods)
	if len(c.live) == 0 && w.progress.Boot != c.group.boot {
		c.dependencies.gate.Close(true)
	}
	if k, forgives := c.kind.(forgiver); forgives && w.progress.Resumed {
		k.forgive()
	}
	return listener, nil
}

func (c *controller) loadTemplate(w *Workload, hash string) (*template, error) {
	stored, err := w.template(hash)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		return nil, errors.New("its template is missing")
	}
	return c.prepare(stored)
}

func (s store) adviseRemoval(err error) error {
	return fmt.Errorf("%w; `podinit rm --force %s` removes the workload", err, s.name)
}

// adoptPods takes over the stored pods. It returns once it knows how each is, so that no decision rests on
// what was stored.
func (c *controller) adoptPods(stored []storedPod) {
	owner := c.desired.Workload
	for _, s := range stored {
		if c.templates[s.Revision] == nil {
			// A power cut has left the progress behind the desired state, and ended the pod.
			s.Revision = c.current().Hash
		}
		p := c.newPod(s)
		p.launched, p.awaitingStatus, p.Ready = true, true, false
		go func() {
			handle := p.handle()
			if p.reusesName && isStranger(handle, owner) {
				c.conclude(p, c.path(resultsDir, p.Name), nil)
				return
			}
			c.watch(p)
			handle.AwaitEnd()
			if handle.Exists() {
				_ = handle.Tidy()
			}
			c.conclude(p, c.path(resultsDir, p.Name), nil)
		}()
	}
	deadline := time.After(adoptionTimeout)
	for slices.ContainsFunc(c.live, func(p *pod) bool { return p.awaitingStatus }) {
		select {
		case call := <-c.calls:
			call()
		case <-deadline:
			for _, p := range c.live {
				p.awaitingStatus = false
			}
		}
	}
	for _, p := range slices.Clone(c.live) {
		if p.Dismissed || c.stopping() {
			// The request may not have got there.
			p.Dismissed = false
			c.stop(p)
		}
	}
}

// sweep removes the entries of a directory that a killed controller has left, and that are not needed.
func (c *controller) sweep(dir string, needed func(name string) bool) {
	entries, _ := os.ReadDir(c.path(dir))
	for _, entry := range entries {
		if !needed(entry.Name()) {
			_ = os.Remove(c.path(dir, entry.Name()))
		}
	}
}
