package pods

import (
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/internal/ingress"
)

const (
	// MaxUnusedSockets bounds the sockets that all the Dialers of a process have asked for ahead.
	MaxUnusedSockets = 128
	// unusedLifetime is how long after the last request for sockets the unused ones are kept.
	unusedLifetime = 5 * time.Second
	// socketsTimeout is how long PID 1 has to answer. After a silence it is left alone for as long again, so that
	// clients go to other pods instead of each waiting their turn at this one.
	socketsTimeout = 2 * time.Second
)

// unusedSockets counts towards MaxUnusedSockets. It is the process's, as the descriptors are.
var unusedSockets atomic.Int32

// errSocketsUnanswered means that PID 1 has left a request for sockets unanswered.
var errSocketsUnanswered = errors.New("does not answer")

// A stockKind tells apart the sockets that PID 1 passes.
type stockKind struct {
	kind         api.SocketKind
	forOutsiders bool
}

// A stock is the unused sockets of one answer.
type stock struct {
	sockets     []int
	transparent bool
}

// describe gives the pod's network. If it must, it asks for a first socket, as the answer tells of it.
func (d *Dialer) describe() (*podNetwork, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.network == nil {
		if _, err := d.restock(stockKind{kind: api.TCP4}); err != nil {
			return nil, err
		}
	}
	return d.network, nil
}

func (d *Dialer) socket(kind stockKind) (fd int, transparent bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s, err := d.restock(kind)
	if err != nil {
		return -1, false, err
	}
	fd, s.sockets = s.sockets[0], s.sockets[1:]
	unusedSockets.Add(-1)
	return fd, s.transparent, nil
}

// restock returns a stock that has a socket. The caller holds the lock.
func (d *Dialer) restock(kind stockKind) (*stock, error) {
	if d.closed {
		return nil, fmt.Errorf("pod %s %w", d.pod.Name, errEnded)
	}
	if s := d.unused[kind]; s != nil && len(s.sockets) > 0 {
		return s, nil
	}
	d.batch = max(1, min(2*d.batch, api.MaxSockets, MaxUnusedSockets-int(unusedSockets.Load())))
	query := url.Values{"kind": {string(kind.kind)}, "count": {strconv.Itoa(d.batch)}}
	if kind.forOutsiders {
		query.Set("for", api.ForOutsiders)
	}
	sockets, header, err := d.request(query)
	if err != nil {
		return nil, err
	}
	s := &stock{sockets: sockets, transparent: header.Get(api.TransparentHeader) == "true"}
	d.unused[kind] = s
	unusedSockets.Add(int32(len(sockets)))
	d.renewExpiry()
	if header[api.AddressesHeader] != nil {
		d.network = &podNetwork{addresses: ingress.ParseAddresses(strings.Fields(header.Get(api.AddressesHeader)))}
	} else if d.network == nil {
		d.network, err = d.describeOutdated()
	}
	if err != nil {
		d.closeUnused()
		return nil, err
	}
	return s, nil
}

func (d *Dialer) renewExpiry() {
	if d.expiry != nil {
		d.expiry.Reset(unusedLifetime)
		return
	}
	d.expiry = time.AfterFunc(unusedLifetime, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.closeUnused()
	})
}

func (d *Dialer) closeUnused() {
	for _, s := range d.unused {
		for _, fd := range s.sockets {
			_ = unix.Close(fd)
		}
		unusedSockets.Add(-int32(len(s.sockets)))
	}
	clear(d.unused)
	d.batch = 1
}

// request asks PID 1 for sockets, and returns at least one or an error. It asks only
// once, since a client is better sent to another pod than kept waiting at a busy one.
func (d *Dialer) request(query url.Values) (sockets []int, header textproto.MIMEHeader, err error) {
	if err := d.recentSilence(); err != nil {
		return nil, nil, err
	}
	pod := d.pod
	client, err := pod.client(socketsTimeout)
	if err != nil {
		return nil, nil, err
	}
	response, err := client.OpenOnce(control.Request{
		Route:    "POST /v1/sockets",
		Query:    query,
		Deadline: time.Now().Add(socketsTimeout),
		MaxFiles: api.MaxSockets,
	})
	switch {
	case errors.Is(err, errEnded):
		return nil, nil, err
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, control.ErrNotListening):
		return nil, nil, d.noteSilence(err)
	case control.HasStatus(err, control.StatusForbidden):
		return nil, nil, fmt.Errorf("%w: %w", ingress.ErrLocalOnly, err)
	case err != nil:
		return nil, nil, fmt.Errorf("pod %s gives no socket: %w", pod.Name, err)
	}
	response.Close()
	if len(response.Files) == 0 {
		return nil, nil, fmt.Errorf("pod %s gives no socket: no descriptor is free to receive it", pod.Name)
	}
	return response.Files, response.Header, nil
}

func (d *Dialer) recentSilence() error {
	d.silenceMu.Lock()
	defer d.silenceMu.Unlock()
	if time.Now().Before(d.silentUntil) {
		return d.silence
	}
	return nil
}

func (d *Dialer) noteSilence(cause error) error {
	d.silenceMu.Lock()
	defer d.silenceMu.Unlock()
	d.silence = fmt.Errorf("pod %s %w: %w", d.pod.Name, errSocketsUnanswered, cause)
	d.silentUntil = time.Now().Add(socketsTimeout)
	return d.silence
}
