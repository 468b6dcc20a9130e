package stage1

import (
	"cmp"
	"encoding/json"
	"io"
	"runtime/debug"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/policy"
)

// watchedGCPercent has the garbage collected at 1 MB. A controller's pings and
// the probes would otherwise fill the runtime's first 4 MB, in each of many pods.
const watchedGCPercent = 25

// answerWatch tells a controller of each change that it acts on, until the pod ends.
func (c *controlServer) answerWatch(e *control.Exchange) {
	e.Upgrade(api.WatchProtocol)
	debug.SetGCPercent(watchedGCPercent)
	var told *api.PodSummary
	var gone <-chan struct{}
	for out := json.NewEncoder(e.Conn); ; {
		now := api.PodSummary{AnswersPings: true}
		var changed <-chan struct{}
		c.onLoop(func() {
			status := c.policy.Status()
			changed, now.Stopping = c.nextChange(), !c.stopDeadline().IsZero()
			now.Ready = status.Ready && !status.Stopping && c.code == nil
			for _, app := range status.Apps {
				now.Restarts += app.Restarts
				now.Started = now.Started || app.RunningSince != nil || app.Previous != nil || app.Ended != nil
				now.Unhealthy = cmp.Or(now.Unhealthy, app.Unhealthy)
			}
		})
		if told == nil || now != *told {
			told = &now
			if out.Encode(now) != nil {
				return
			}
		}
		if gone == nil {
			// No ping is answered before the first summary has been sent.
			gone = c.listenToWatcher(e)
		}
		c.pace()
		select {
		case <-changed:
		case <-gone:
			return
		case <-c.ended:
			return
		}
	}
}

// listenToWatcher answers a controller's pings and takes its allowances. The
// channel is closed when the controller hangs up, or sends something else.
func (c *controlServer) listenToWatcher(e *control.Exchange) <-chan struct{} {
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for {
			line, err := e.Rest.ReadSlice('\n')
			if err != nil {
				return
			}
			if string(line) == api.Ping {
				// The answer passes through the loop, so that it shows the loop to be alive.
				c.onLoop(func() {})
				_, _ = io.WriteString(e.Conn, api.Ping)
				continue
			}
			var event policy.Allow
			if json.Unmarshal(line, &event.Allowance) != nil {
				return
			}
			c.onLoop(func() {
				if c.code == nil {
					c.step(event)
				}
			})
		}
	}()
	return gone
}
