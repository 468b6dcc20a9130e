package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/control"
)

const maxClients = 256

// listen returns the workload's socket.
func (c *controller) listen() (*net.UnixListener, error) {
	return listenIn(c.path(), c.group.parent, c.keptName(keptSocket))
}

// serve answers clients, and returns once the listener is closed and the last has its answer.
func (c *controller) serve() {
	server := &control.Server{
		Handle:          c.answer,
		Authorize:       authorize,
		MaxClients:      maxClients,
		MaxRequestBytes: maxRequestBytes,
	}
	server.Serve(c.listener)
}

// authorize refuses another user, and anything inside a pod, even if a volume shows it the socket.
func authorize(peer *unix.Ucred) error {
	isOwner := peer != nil && int(peer.Uid) == os.Geteuid()
	if isOwner && (peer.Pid == 0 || pidNamespaceDepth(strconv.Itoa(int(peer.Pid))) == pidNamespaceDepth("self")) {
		return nil
	}
	return errors.New("only the workload's owner may ask, from outside its pods")
}

// pidNamespaceDepth counts the pid namespaces in which a process of /proc has a pid.
func pidNamespaceDepth(process string) int {
	text, _ := os.ReadFile("/proc/" + process + "/status")
	_, rest, _ := strings.Cut(string(text), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	return len(strings.Fields(line))
}

func (c *controller) answer(e *control.Exchange) {
	switch e.Route() {
	case routeWatch:
		c.answerWatch(e)
	case routeApply, routeScale, routeUndo, routeStop, routeRestart, routePause, routeResume, routeStart:
		c.answerChange(e)
	default:
		e.Error(control.StatusNotFound, "no such route")
	}
}

// answerWatch sends each new report, until the last.
func (c *controller) answerWatch(e *control.Exchange) {
	// A kind's counters may have changed without a step.
	c.call(c.step)
	admitted := e.LongPoll(func() {
		e.Upgrade(watchProtocol)
		gone := e.Gone()
		for {
			now := c.latest.Load()
			if e.Send(append(asJSON(now.report), '\n')) != nil || now.report.ExitCode != nil {
				return
			}
			select {
			case <-now.outdated:
			case <-c.retired:
				return
			case <-gone:
				return
			}
		}
	})
	if !admitted {
		e.JSON(asJSON(c.latest.Load().report))
	}
}

// answerChange answers once the change has been stored and acted on. If the loop
// has ended it hangs up, and the client finds the workload's end on the disk.
func (c *controller) answerChange(e *control.Exchange) {
	var r request
	if json.Unmarshal(e.Body, &r) != nil || e.Route() == routeApply && r.Change == nil {
		e.Error(control.StatusBadRequest, "the workload's controller cannot read this request")
		return
	}
	var outcome string
	var err error
	ran := c.call(func() {
		outcome, err = c.do(e.Route(), r)
		if err == nil {
			c.step()
		}
	})
	switch {
	case !ran:
	case errors.Is(err, ErrReplaced):
		e.Error(control.StatusPreconditionFailed, err.Error())
	case errors.Is(err, errTemplateFixed):
		e.Error(statusTemplateFixed, err.Error())
	case err != nil:
		e.Error(control.StatusConflict, err.Error())
	default:
		e.Text(control.StatusOK, outcome)
	}
}

// call is post, but waits for the work to be done.
func (c *controller) call(work func()) (ran bool) {
	done := make(chan struct{})
	ran = c.post(func() {
		work()
		close(done)
	})
	if ran {
		<-done
	}
	return ran
}

// do makes the change of a route, on the loop.
func (c *controller) do(route string, r request) (outcome string, err error) {
	switch {
	case route == routeStop:
		c.stopOnRequest(r.Grace)
		return "", nil
	case !r.Expires.IsZero() && time.Now().After(r.Expires):
		return "", errors.New("the request has expired")
	case c.stopping():
		return "", fmt.Errorf("%s is stopping", c.desired.Workload)
	case route == routeApply:
		return c.apply(r.Change, r.UID)
	case route == routeScale:
		return c.scale(r.Number)
	case route == routeStart:
		return c.startJob(r.At)
	case route == routeRestart:
		return c.restart(r.At)
	case route == routePause, route == routeResume:
		return c.setPaused(route == routePause)
	default:
		return c.undo(r.Number)
	}
}
