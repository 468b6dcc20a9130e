package pods

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"time"

	"podinit/internal/api"
	"podinit/internal/control"
)

// errEnded means that no PID 1 was there to answer.
var errEnded = errors.New("has ended")

const (
	// dialTimeout bounds the wait for a pod that is alive, but not yet or no longer listening.
	dialTimeout = 10 * time.Second
	// answerTimeout bounds a question, so that one frozen pod cannot hang `ps`.
	answerTimeout = 5 * time.Second
	// silenceTimeout is how long a PID 1 may take to show that it is alive.
	silenceTimeout = 3 * time.Second
)

// errSilent is the error of a pod that is alive, but has not answered in time.
func (p *Pod) errSilent() error {
	return fmt.Errorf("pod %s does not answer: %w", p.Name, os.ErrDeadlineExceeded)
}

// absence says why no PID 1 can answer, by the state that was last read. It is nil for a live pod.
func (p *Pod) absence() error {
	if p.readErr == nil && !p.Live {
		return fmt.Errorf("pod %s %w", p.Name, errEnded)
	}
	return p.readErr
}

// client returns the client of a live pod's socket. Using it updates the Pod.
func (p *Pod) client(dialTimeout time.Duration) (control.Client, error) {
	absent := func() error {
		p.look()
		return p.absence()
	}
	return control.Client{Dir: p.File(""), Absent: absent, DialTimeout: dialTimeout}, p.absence()
}

// open sends a request, and returns once the answer has begun. A timeout of 0 is none.
func (p *Pod) open(request control.Request, timeout time.Duration) (*control.Response, error) {
	client, err := p.client(cmp.Or(timeout, dialTimeout))
	if err != nil {
		return nil, err
	}
	if timeout != 0 {
		request.Deadline = time.Now().Add(timeout)
	}
	response, err := client.Open(request)
	return response, p.explain(err, timeout)
}

// call is open for an answer that is read whole.
func (p *Pod) call(route string, query url.Values, timeout time.Duration) ([]byte, error) {
	response, err := p.open(control.Request{Route: route, Query: query}, timeout)
	if err != nil {
		return nil, err
	}
	defer response.Close()
	body, err := response.ReadBody()
	return body, p.explain(err, timeout)
}

// explain turns the failure of a request into what it shows of the pod: that it has ended, or is silent.
func (p *Pod) explain(err error, timeout time.Duration) error {
	broken := errors.Is(err, control.ErrCutShort) || errors.Is(err, control.ErrNotHTTP)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return p.errSilent()
	case broken && p.AwaitEndWithin(min(cmp.Or(timeout, exitTimeout), exitTimeout)):
		p.Live = false
		return fmt.Errorf("pod %s %w", p.Name, errEnded)
	case broken, errors.Is(err, control.ErrNotListening):
		// PID 1 drops a client that is slow to read, and a launcher may outlive it.
		return fmt.Errorf("%w; %w", p.errSilent(), err)
	}
	return err
}

// callWhileAlive waits for an answer that may take any time, for as long as PID 1 shows
// that it is alive. It takes silence for a failure only after notBefore.
func (p *Pod) callWhileAlive(route string, query url.Values, notBefore time.Time) error {
	answered := make(chan error, 1)
	// Each request has its own copy, since asking a Pod changes it.
	asked, pinged := *p, *p
	go func() {
		_, err := asked.call(route, query, 0)
		for errors.Is(err, control.ErrNotListening) {
			_, err = asked.call(route, query, 0)
		}
		answered <- err
	}()
	// A short first wait spares most requests the ping.
	const firstWait = 100 * time.Millisecond
	for wait := max(time.Until(notBefore), firstWait); ; wait = retryInterval {
		select {
		case err := <-answered:
			return err
		case <-time.After(wait):
		}
		// This is the shortest answer that passes through PID 1's loop.
		_, err := pinged.call("GET /v1/why", nil, silenceTimeout)
		if errors.Is(err, os.ErrDeadlineExceeded) && len(answered) == 0 {
			return err
		}
	}
}

// callForStatus asks for a status, and falls back on the record of a pod that has ended.
func (p *Pod) callForStatus(route string, query url.Values, timeout time.Duration) (*api.Pod, error) {
	body, err := p.call(route, query, timeout)
	if errors.Is(err, errEnded) {
		status, _, err := p.recorded()
		return status, err
	}
	if err != nil {
		return nil, err
	}
	status := &api.Pod{}
	return status, json.Unmarshal(body, status)
}

// Status asks the pod, or reads its record.
func (p *Pod) Status() (*api.Pod, error) { return p.StatusWithin(answerTimeout) }

// StatusWithin is Status with a timeout, at which the error is os.ErrDeadlineExceeded.
func (p *Pod) StatusWithin(timeout time.Duration) (*api.Pod, error) {
	status, err := p.callForStatus("GET /v1/status", nil, timeout)
	if err == nil && status.Status.ExitCode == nil {
		status.Status.HostPorts, status.Status.Ports = p.state.Ports, p.state.Published
		status.Status.PodinitVersion = cmp.Or(p.state.Podinit, "earlier")
	}
	return status, err
}

// BriefStatus is as much of Status as a row of `ps` needs, which costs a live pod less.
func (p *Pod) BriefStatus() (*api.Pod, error) {
	return p.callForStatus("GET /v1/status", url.Values{"brief": {"1"}}, answerTimeout)
}

// Why gives the chain of causes.
func (p *Pod) Why() (string, error) {
	body, err := p.call("GET /v1/why", nil, answerTimeout)
	if errors.Is(err, errEnded) {
		_, why, err := p.recorded()
		return why, err
	}
	return string(body), err
}

// Wait returns the status once target is ready, or for "exit" once it has ended.
// It also returns if the target ends first. A timeout of 0 is none.
func (p *Pod) Wait(target, condition string, timeout time.Duration) (*api.Pod, error) {
	return p.callForStatus("GET /v1/wait", url.Values{"target": {target}, "for": {condition}}, timeout)
}

// Request has the pod start, stop, restart or signal a target, and returns when that
// is done. argument is the signal, or else a grace period in seconds, and may be
// empty. Stop is the way to stop the whole pod.
func (p *Pod) Request(verb, target, argument string) error {
	key := "grace"
	if verb == "signal" {
		key = "signal"
	}
	query := url.Values{"target": {target}, key: {argument}}
	err := p.callWhileAlive("POST /v1/"+verb, query, time.Now().Add(answerTimeout))
	if errors.Is(err, errEnded) {
		return fmt.Errorf("%w; `podinit run` starts it anew", err)
	}
	return err
}

// Exec starts a command in an app, and returns the two ends of its frames. A PID 1 that is
// suspended is not left the command to run when it wakes; the error is then os.ErrDeadlineExceeded.
func (p *Pod) Exec(app string, command api.ExecRequest) (from io.Reader, to net.Conn, err error) {
	body, err := json.Marshal(command)
	if err != nil {
		return nil, nil, err
	}
	request := control.Request{Route: "POST /v1/exec", Query: url.Values{"target": {app}}, Body: body, Confirm: true}
	response, err := p.open(request, answerTimeout)
	if err != nil {
		return nil, nil, err
	}
	return response.Stream(), response.Conn, nil
}
