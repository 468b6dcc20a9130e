package stage1

import (
	"errors"
	"strconv"

	"podinit/internal/control"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/policy"
)

// answerScale changes the number of an app's replicas, and answers when the new ones have started.
func (c *controlServer) answerScale(e *control.Exchange) {
	count, err := strconv.ParseUint(e.Query.Get("replicas"), 10, 31)
	if err != nil {
		e.Error(control.StatusBadRequest, "`replicas` is a whole number")
		return
	}
	if err := c.scale(e.Query.Get("app"), int(count), c.nameOf(e.Peer)); err != nil {
		e.Error(control.StatusConflict, err.Error())
		return
	}
	e.JSON(c.statusWithUsage().Encode())
}

// scale keeps the first copy even for a count of 0, and only stops it. Later copies are made from it.
func (c *controlServer) scale(name string, count int, by string) error {
	now := c.roster.Load()
	scaled, err := now.spec.Scaled(name, max(count, 1))
	if err != nil {
		return err
	}
	if len(scaled.Apps) != len(now.spec.Apps) {
		if _, err := c.change(&link.Change{Revision: now.number, Pod: scaled}, by); err != nil {
			return err
		}
	}
	if count == 0 {
		return c.ask(policy.Request{Verb: policy.VerbStop, Target: manifest.ReplicaName(name, 0), By: by})
	}
	var state snapshot
	c.onLoop(func() { state = c.snapshot() })
	for i, app := range state.pod.Apps {
		waiting := state.status.Apps[i].Waiting
		if app.ReplicaOf == name && waiting != nil && (app.Dormant || waiting.Reason == policy.ReasonStopped) {
			err = errors.Join(err, c.ask(policy.Request{Verb: policy.VerbStart, Target: app.Name, By: by}))
		}
	}
	return err
}

// ask gives the policy a request, and waits for its answer.
func (c *controlServer) ask(request policy.Request) error {
	reply := make(chan string, 1)
	c.onLoop(func() {
		c.lastID++
		request.ID, c.replies[c.lastID] = c.lastID, reply
		c.step(request)
	})
	if refusal := <-reply; refusal != "" {
		return errors.New(refusal)
	}
	return nil
}
