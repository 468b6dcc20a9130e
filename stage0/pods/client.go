package pods

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
)

// errEnded means that no PID 1 was there to answer.
var errEnded = errors.New("has ended")

// errNotListening means that a pod is still being set up, or is being cleared up.
var errNotListening = errors.New("its socket is not open")

// These bound the wait for a pod that is alive, but not yet or no longer listening.
const (
	dialPatience = 10 * time.Second
	dialInterval = 5 * time.Millisecond
)

// busyInterval spaces out the requests to a pod that has too many clients. It
// drops a silent one within dialPatience.
const busyInterval = 50 * time.Millisecond

// answerPatience bounds a question, so that one frozen pod cannot hang `ps`.
const answerPatience = 5 * time.Second

// silenceTimeout is how long a PID 1 may take to show that it is alive.
const silenceTimeout = 3 * time.Second

// errSilent is the error of a pod that is alive, but has not answered in time.
func (p *Pod) errSilent() error {
	return fmt.Errorf("pod %s does not answer: %w", p.Name, os.ErrDeadlineExceeded)
}

func (p *Pod) dial() (net.Conn, error) { return p.dialUntil(time.Now().Add(dialPatience)) }

func (p *Pod) dialUntil(deadline time.Time) (net.Conn, error) {
	for ; ; time.Sleep(dialInterval) {
		if p.readErr != nil {
			return nil, p.readErr
		} else if !p.Live {
			return nil, fmt.Errorf("pod %s %w", p.Name, errEnded)
		}
		// A socket's address is limited to 108 bytes, which a state root may not fit.
		dir, err := unix.Open(p.File(""), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err == nil {
			var conn net.Conn
			conn, err = net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir, api.Socket))
			_ = unix.Close(dir)
			if err == nil {
				return conn, nil
			}
		}
		p.look()
		if p.Live && time.Now().After(deadline) {
			return nil, fmt.Errorf("%w; %w", p.errSilent(), errNotListening)
		}
	}
}

// A reply is a response, with the connection that it came on.
type reply struct {
	body []byte
	conn net.Conn
	rest *bufio.Reader
	// busy: the pod had no place for the request, and did nothing.
	busy bool
}

// ask sends one request. The caller closes the reply's connection. A patience of 0 is endless.
func (p *Pod) ask(method, route string, query url.Values, body []byte, patience time.Duration) (r reply, err error) {
	for began := time.Now(); ; time.Sleep(busyInterval) {
		r, err = p.askOnce(method, route, query, body, patience)
		if !r.busy || time.Since(began) > min(cmp.Or(patience, dialPatience), dialPatience) {
			return r, err
		}
	}
}

func (p *Pod) askOnce(
	method, route string,
	query url.Values,
	body []byte,
	patience time.Duration,
) (r reply, err error) {
	deadline := time.Now().Add(cmp.Or(patience, dialPatience))
	if r.conn, err = p.dialUntil(deadline); err != nil {
		return r, err
	}
	if patience > 0 {
		_ = r.conn.SetDeadline(deadline)
	}
	_, _ = r.conn.Write(
		append(
			fmt.Appendf(
				nil,
				"%s /v1/%s?%s HTTP/1.1\r\nHost: pod\r\nContent-Length: %d\r\n\r\n",
				method,
				route,
				query.Encode(),
				len(body),
			),
			body...),
	)
	r.rest = bufio.NewReader(r.conn)
	response, err := http.ReadResponse(r.rest, nil)
	if err == nil {
		r.body, err = io.ReadAll(response.Body)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = p.errSilent()
	case err != nil && p.AwaitEndWithin(min(cmp.Or(patience, exitTimeout), exitTimeout)):
		p.Live = false
		err = fmt.Errorf("pod %s %w", p.Name, errEnded)
	case err != nil:
		// PID 1 drops a client that is slow to read, and a launcher may outlive it.
		err = fmt.Errorf("%w; its answer was cut short", p.errSilent())
	case response.StatusCode >= http.StatusBadRequest:
		r.busy, err = response.StatusCode == http.StatusServiceUnavailable, errors.New(
			strings.TrimSpace(string(r.body)),
		)
	default:
		return r, nil
	}
	_ = r.conn.Close()
	return r, err
}

// askWhileAlive waits for an answer that may take any time, for as long as PID 1 shows
// that it is alive. It takes silence for a failure only after notBefore.
func (p *Pod) askWhileAlive(method, route string, query url.Values, notBefore time.Time) (body []byte, err error) {
	type outcome struct {
		body []byte
		err  error
	}
	answered := make(chan outcome, 1)
	// Each question has its own copy, since asking a Pod changes it.
	asked, pinged := *p, *p
	go func() {
		r, err := asked.ask(method, route, query, nil, 0)
		for errors.Is(err, errNotListening) {
			r, err = asked.ask(method, route, query, nil, 0)
		}
		if err == nil {
			_ = r.conn.Close()
		}
		answered <- outcome{r.body, err}
	}()
	// A short first wait spares most requests the ping.
	const firstWait = 100 * time.Millisecond
	for wait := max(time.Until(notBefore), firstWait); ; wait = retryInterval {
		select {
		case result := <-answered:
			return result.body, result.err
		case <-time.After(wait):
		}
		r, err := pinged.ask(http.MethodGet, "why", nil, nil, silenceTimeout)
		if err == nil {
			_ = r.conn.Close()
		} else if errors.Is(err, os.ErrDeadlineExceeded) && len(answered) == 0 {
			return nil, err
		}
	}
}

// askStatus falls back on the record of a pod that has ended.
func (p *Pod) askStatus(route string, query url.Values, timeout time.Duration) (status *api.Pod, err error) {
	r, err := p.ask(http.MethodGet, route, query, nil, timeout)
	if errors.Is(err, errEnded) {
		status, _, err = p.recorded()
		return status, err
	} else if err != nil {
		return nil, err
	}
	_ = r.conn.Close()
	status = &api.Pod{}
	return status, json.NewDecoder(bytes.NewReader(r.body)).Decode(status)
}

// Status asks the pod, or reads its record.
func (p *Pod) Status() (*api.Pod, error) { return p.StatusWithin(answerPatience) }

// StatusWithin is Status with a timeout, at which the error is os.ErrDeadlineExceeded.
func (p *Pod) StatusWithin(timeout time.Duration) (*api.Pod, error) {
	status, err := p.askStatus("status", nil, timeout)
	if err == nil && status.Status.ExitCode == nil {
		status.Status.HostPorts, status.Status.Ports = p.state.Ports, p.state.Published
	}
	return status, err
}

// Why gives the chain of causes.
func (p *Pod) Why() (string, error) {
	r, err := p.ask(http.MethodGet, "why", nil, nil, answerPatience)
	if errors.Is(err, errEnded) {
		_, why, err := p.recorded()
		return why, err
	} else if err != nil {
		return "", err
	}
	return string(r.body), r.conn.Close()
}

// Wait returns the status once target is ready, or for "exit" once it has ended.
// It also returns if the target ends first.
func (p *Pod) Wait(target, condition string, patience time.Duration) (*api.Pod, error) {
	return p.askStatus("wait", url.Values{"target": {target}, "for": {condition}}, patience)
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
	_, err := p.askWhileAlive(http.MethodPost, verb, query, time.Now().Add(answerPatience))
	if errors.Is(err, errEnded) {
		return fmt.Errorf("%w; `podinit run` starts it anew", err)
	}
	return err
}

// Exec starts a command in an app, and returns the two ends of its frames.
func (p *Pod) Exec(app string, request api.ExecRequest) (from io.Reader, to net.Conn, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, nil, err
	}
	r, err := p.ask(http.MethodPost, "exec", url.Values{"target": {app}}, body, 0)
	return r.rest, r.conn, err
}
