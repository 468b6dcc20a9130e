package stage1

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"podinit/internal/api"
	"podinit/internal/atomicfile"
	"podinit/internal/control"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/policy"
)

// revisions keeps the pod's revisions for as long as one is in force, or a change may yet put it in force.
type revisions struct {
	// mu is held while a revision is prepared or freed, which may block. The loop never takes it.
	mu   sync.Mutex
	kept []*revision
	// holds counts the changes that may go to each, or go back to it.
	holds map[*revision]int
	count int
	// stored is the one whose manifest would start the pod again.
	stored *revision
}

var errOvertaken = errors.New("another change has come in between; apply this one again")

// answerDescription tells `podinit apply` what the pod is now.
func (c *controlServer) answerDescription(e *control.Exchange) {
	now := c.roster.Load()
	description := link.Description{
		Encoding: link.ChangeEncoding(),
		Revision: now.number,
		Pod:      link.Comparable(now.spec),
		Host:     now.host,
		Detach:   c.config.Detach,
		Owned:    c.config.Owned,
		Full:     c.extras.ServeMetadata != nil,
		Console:  c.config.Output.Console,
		LogBytes: c.config.LogBytes,
	}
	for _, forward := range now.forwards {
		description.Published = append(description.Published, forward.Published)
	}
	text, err := json.Marshal(description)
	if err != nil {
		e.Error(control.StatusConflict, err.Error())
		return
	}
	e.JSON(text)
}

// answerChange takes a new manifest. Once that has come whole, the change goes on even if the client leaves.
func (c *controlServer) answerChange(e *control.Exchange) {
	conn, isUnix := e.Conn.(*net.UnixConn)
	if !isUnix || e.Query.Get("encoding") != strconv.FormatUint(link.ChangeEncoding(), 10) {
		e.Error(control.StatusBadRequest, "this route is for `podinit apply` of the same release")
		return
	}
	e.Upgrade(link.ChangeProtocol)
	_ = conn.SetReadDeadline(time.Now().Add(control.ClientTimeout))
	var result link.ChangeResult
	change, err := link.ReceiveChange(conn)
	if err != nil {
		err = fmt.Errorf("receive the change: %w", err)
	} else {
		result.InForce, err = c.change(change, c.nameOf(e.Peer))
	}
	if err != nil {
		result.Error = err.Error()
	}
	text, _ := json.Marshal(result)
	_ = e.Send(append(text, '\n'))
}

// change carries out a change, and blocks until it is over. It takes over the change's descriptors.
// A change without a Host may add only apps that need no more of the host than the pod has.
func (c *controlServer) change(change *link.Change, by string) (inForce bool, err error) {
	from, to, err := c.prepare(change)
	if err == nil {
		err = c.offer(from, to, change.Apps, by)
	}
	now, storeErr := c.release(from, to)
	return now == to, cmp.Or(err, storeErr)
}

// prepare makes the revision for a change, and holds it and the one in force. release must follow, even after an error.
func (c *controlServer) prepare(change *link.Change) (from, to *revision, err error) {
	all := &c.revisions
	all.mu.Lock()
	defer all.mu.Unlock()
	now := c.roster.Load()
	<-now.settled
	from = now.revision
	all.count++
	to = &revision{number: all.count, host: from.host, forwards: from.forwards, leases: from.leases}
	all.holds[from]++
	all.holds[to]++
	all.kept = append(all.kept, to)
	if change.Revision != from.number || change.Pod == nil {
		change.Close()
		return from, to, errOvertaken
	}
	to.spec, to.saved = change.Pod.Unjoined().Joined(from.spec.Network), change.Saved
	var portsErr error
	if change.Host != nil {
		to.host, to.forwards, to.leases = change.Host.Described(), change.Forwards, change.Leases
		portsErr = c.network.publish(change.Forwards)
	}
	renewed := slices.Collect(maps.Keys(change.Apps))
	for _, app := range to.spec.Apps {
		if now.appNamed(app.Name) == nil {
			renewed = append(renewed, app.Name)
		}
	}
	runtime, err := from.runtime.revise(to.spec, change, renewed)
	if err = cmp.Or(err, portsErr); err != nil {
		return from, to, err
	}
	to.runtime = runtime
	return from, to, c.openOutputs(to, cmp.Or(change.LogBytes, c.config.LogBytes), all.kept...)
}

// offer gives the policy a prepared revision, and waits for its answer.
func (c *controlServer) offer(from, to *revision, changed map[string]string, by string) error {
	reply := make(chan string, 1)
	c.onLoop(func() {
		if c.roster.Load().revision != from {
			reply <- errOvertaken.Error()
			return
		}
		c.offered[from.spec], c.offered[to.spec] = from, to
		c.lastID++
		c.replies[c.lastID] = reply
		c.step(policy.Change{ID: c.lastID, Pod: to.spec, Changed: changed, By: by})
	})
	if refusal := <-reply; refusal != "" {
		return errors.New(refusal)
	}
	return nil
}

// release ends a change. It stores the revision that is in force and returns it, and frees those that are not needed.
func (c *controlServer) release(from, to *revision) (inForce *revision, err error) {
	all := &c.revisions
	all.mu.Lock()
	defer all.mu.Unlock()
	now := c.roster.Load()
	<-now.settled
	inForce = now.revision
	if all.stored != inForce {
		all.stored = inForce
		err = c.store(inForce.saved)
	}
	all.holds[from]--
	all.holds[to]--
	maps.DeleteFunc(all.holds, func(_ *revision, holds int) bool { return holds == 0 })
	isUnneeded := func(r *revision) bool { return r != inForce && all.holds[r] == 0 }
	before := slices.Clone(all.kept)
	all.kept = slices.DeleteFunc(all.kept, isUnneeded)
	c.onLoop(func() { maps.DeleteFunc(c.offered, func(_ *manifest.Pod, r *revision) bool { return isUnneeded(r) }) })

	var runtimes []podRuntime
	var forwards []link.Forward
	var leases []int
	for _, r := range all.kept {
		runtimes = append(runtimes, r.runtime)
		forwards, leases = append(forwards, r.forwards...), append(leases, r.leases...)
	}
	inForce.runtime.collect(runtimes)
	c.network.unpublishAllBut(forwards)
	for _, r := range before {
		// Two revisions may share a lease, which must be closed only once.
		unneeded := slices.DeleteFunc(slices.Clone(r.leases), func(fd int) bool { return slices.Contains(leases, fd) })
		closeAll(unneeded)
		leases = append(leases, unneeded...)
		for name, output := range r.outputs {
			if !slices.ContainsFunc(all.kept, func(k *revision) bool { return k.outputs[name] == output }) {
				c.out.removeApp(output)
			}
		}
	}
	return inForce, err
}

// store replaces what starts the pod again, under whichever name the record has it now.
func (c *controlServer) store(saved []byte) error {
	for _, name := range []string{api.ResumeFile, api.StoppedFile} {
		name = c.config.Dir + "/" + api.RecordDir + "/" + name
		if _, err := os.Stat(name); err != nil || len(saved) == 0 {
			continue
		}
		if err := atomicfile.Write(name, saved, 0o600, atomicfile.Synced); err != nil {
			return fmt.Errorf("the pod has changed, but would start again as it was: %w", err)
		}
	}
	return nil
}
