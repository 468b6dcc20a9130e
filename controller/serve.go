package controller

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"podinit/internal/api"
)

// A request is the one line that a client sends. It is answered by a response, and
// "watch" by one for each new state.
type request struct {
	Version int    `json:"version"`
	Verb    string `json:"verb"`
	// UID is that of the workload that the client means.
	UID    string  `json:"uid,omitempty"`
	Change *Change `json:"change,omitempty"`
	// Number is the replicas, or a revision.
	Number int `json:"number,omitempty"`
	// Grace is how long a stop may take.
	Grace *time.Duration `json:"grace,omitempty"`
	// Expires is when the client gives up. A controller that was stuck until then must not make the change.
	Expires time.Time `json:"expires,omitzero"`
}

type response struct {
	Error string `json:"error,omitempty"`
	// Attended says that the error is ErrRunning.
	Attended bool `json:"attended,omitempty"`
	// Replaced says that the error is ErrReplaced.
	Replaced bool `json:"replaced,omitempty"`
	// Crowded ends a watch for which there is no room. The client may come again.
	Crowded bool    `json:"crowded,omitempty"`
	Outcome string  `json:"outcome,omitempty"`
	Report  *Report `json:"report,omitempty"`
}

const (
	maxClients = 256
	// maxWatchers leaves room for the request that they are waiting for.
	maxWatchers     = maxClients * 3 / 4
	maxRequestBytes = 32 << 20
	// clientTimeout is how long a client has to send its request, and to take an answer.
	clientTimeout = 5 * time.Second
)

var errTooLarge = fmt.Errorf(
	"a request to a controller may be at most %d MiB, which holds about %d MiB of manifests; give only the files that this workload uses",
	maxRequestBytes>>20,
	maxRequestBytes*3/4>>20,
)

// checkSize leaves room for the rest of a request.
func (change *Change) checkSize() error {
	if len(asJSON(change)) > maxRequestBytes-1024 {
		return errTooLarge
	}
	return nil
}

func readRequest(from io.Reader) (r request, err error) {
	line, err := bufio.NewReader(io.LimitReader(from, maxRequestBytes)).ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &r)
	} else if len(line) == maxRequestBytes {
		err = errTooLarge
	}
	return r, err
}

func (c *controller) listen() (listener *net.UnixListener, err error) {
	_ = os.Remove(c.path(socketFile))
	err = c.atSocket(func(address string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make the control socket: %w", err)
	}
	// Its address has no meaning any more.
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

func (c *controller) serve(listener *net.UnixListener) {
	for slots := make(chan struct{}, maxClients); ; {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			// Descriptors have run out. Trying again at once would spin.
			time.Sleep(time.Second)
			continue
		}
		slots <- struct{}{}
		c.tasks.Go(func() {
			c.answer(conn)
			_ = conn.Close()
			<-slots
		})
	}
}

// isOperator refuses another user, and anything inside a pod, even if a volume shows it the socket.
func isOperator(conn *net.UnixConn) bool {
	peer := api.Peer(conn)
	depth := func(process string) int {
		text, _ := os.ReadFile("/proc/" + process + "/status")
		_, rest, _ := strings.Cut(string(text), "\nNSpid:")
		line, _, _ := strings.Cut(rest, "\n")
		return len(strings.Fields(line))
	}
	return peer != nil && int(peer.Uid) == os.Geteuid() &&
		(peer.Pid == 0 || depth(strconv.Itoa(int(peer.Pid))) == depth("self"))
}

func (c *controller) answer(conn *net.UnixConn) {
	send := func(r response) bool {
		_ = conn.SetWriteDeadline(time.Now().Add(clientTimeout))
		return json.NewEncoder(conn).Encode(r) == nil
	}
	if !isOperator(conn) {
		send(response{Error: "only the workload's owner may ask, from outside its pods"})
		return
	}
	_ = conn.SetReadDeadline(time.Now().Add(clientTimeout))
	switch r, err := readRequest(conn); {
	case err != nil:
		send(response{Error: "the workload's controller cannot read this request: " + err.Error()})
	case r.Version != formatVersion:
		send(response{Error: "the workload's controller is another version of podinit, and cannot read this request"})
	case r.Verb == "watch":
		c.answerWatch(conn, send)
	default:
		answered := make(chan response, 1)
		if c.post(func() { answered <- c.do(r) }) {
			send(<-answered)
		}
	}
}

func (c *controller) answerWatch(conn net.Conn, send func(response) bool) {
	// A kind's counters may have changed without a step.
	fresh, gone := make(chan struct{}), make(chan struct{})
	if c.post(func() { c.step(); close(fresh) }) {
		<-fresh
	}
	defer c.watchers.Add(-1)
	if c.watchers.Add(1) > maxWatchers {
		send(response{Report: c.latest.Load().report, Crowded: true})
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(gone)
	}()
	for now := c.latest.Load(); send(response{Report: now.report}) && now.report.ExitCode == nil; now = c.latest.Load() {
		select {
		case <-now.outdated:
		case <-gone:
			return
		}
	}
}

// do answers once the change has been stored and acted on.
func (c *controller) do(r request) (answer response) {
	var err error
	switch {
	case r.Verb == "stop":
		c.stopOnRequest(r.Grace)
	case !r.Expires.IsZero() && time.Now().After(r.Expires):
		err = errors.New("the request has expired")
	case c.stopping():
		err = fmt.Errorf("%s is stopping", c.desired.Workload)
	case r.Verb == "apply":
		answer.Outcome, err = c.apply(r.Change, r.UID)
	case r.Verb == "scale":
		answer.Outcome, err = c.scale(r.Number)
	case r.Verb == "undo":
		answer.Outcome, err = c.undo(r.Number)
	default:
		err = fmt.Errorf("there is no request %q", r.Verb)
	}
	if err != nil {
		return response{Error: err.Error(), Replaced: errors.Is(err, ErrReplaced)}
	}
	c.step()
	return answer
}
