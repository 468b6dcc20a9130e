package pods

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/ingress"
)

const (
	// MaxSpareSockets bounds those that all the Dialers of a process have borrowed ahead.
	MaxSpareSockets = 128
	// spareLifetime is how long after the last request for sockets the unused ones are kept.
	spareLifetime = 5 * time.Second
	// lendTimeout is how long PID 1 has to answer. After a silence it is left alone for as long again, so that
	// clients go to other pods instead of each waiting their turn at this one.
	lendTimeout = 2 * time.Second
)

// spareSockets counts towards MaxSpareSockets. It is the process's, as the descriptors are.
var spareSockets atomic.Int32

// errNoLoan means that PID 1 has left a request for sockets unanswered.
var errNoLoan = errors.New("does not answer")

// A loanKind tells apart the sockets that PID 1 lends.
type loanKind struct {
	kind         api.SocketKind
	forOutsiders bool
}

// A loan is the unused sockets of one answer.
type loan struct {
	sockets     []int
	transparent bool
}

// describe borrows a first socket if it must, as the answer tells of the pod's network.
func (d *Dialer) describe() (*podNetwork, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.network == nil {
		if _, err := d.stock(loanKind{kind: api.TCP4}); err != nil {
			return nil, err
		}
	}
	return d.network, nil
}

func (d *Dialer) socket(kind loanKind) (fd int, transparent bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l, err := d.stock(kind)
	if err != nil {
		return -1, false, err
	}
	fd, l.sockets = l.sockets[0], l.sockets[1:]
	spareSockets.Add(-1)
	return fd, l.transparent, nil
}

// stock returns a loan that has a socket. The caller holds the lock.
func (d *Dialer) stock(kind loanKind) (*loan, error) {
	if d.closed {
		return nil, fmt.Errorf("pod %s %w", d.pod.Name, errEnded)
	}
	if l := d.spare[kind]; l != nil && len(l.sockets) > 0 {
		return l, nil
	}
	d.batch = max(1, min(2*d.batch, api.MaxSockets, MaxSpareSockets-int(spareSockets.Load())))
	query := url.Values{"kind": {string(kind.kind)}, "count": {strconv.Itoa(d.batch)}}
	if kind.forOutsiders {
		query.Set("for", api.ForOutsiders)
	}
	sockets, header, err := d.request(query)
	if err != nil {
		return nil, err
	}
	l := &loan{sockets: sockets, transparent: header.Get(api.TransparentHeader) == "true"}
	d.spare[kind] = l
	spareSockets.Add(int32(len(sockets)))
	d.renewExpiry()
	if header[api.AddressesHeader] != nil {
		d.network = &podNetwork{addresses: ingress.ParseAddresses(strings.Fields(header.Get(api.AddressesHeader)))}
	} else if d.network == nil {
		d.network, err = d.describeOutdated()
	}
	if err != nil {
		d.dropSpares()
		return nil, err
	}
	return l, nil
}

func (d *Dialer) renewExpiry() {
	if d.expiry != nil {
		d.expiry.Reset(spareLifetime)
		return
	}
	d.expiry = time.AfterFunc(spareLifetime, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.dropSpares()
	})
}

func (d *Dialer) dropSpares() {
	for _, l := range d.spare {
		for _, fd := range l.sockets {
			_ = unix.Close(fd)
		}
		spareSockets.Add(-int32(len(l.sockets)))
	}
	clear(d.spare)
	d.batch = 1
}

// request returns at least one socket, or an error.
func (d *Dialer) request(query url.Values) (sockets []int, header http.Header, err error) {
	if err := d.recentSilence(); err != nil {
		return nil, nil, err
	}
	pod := d.pod
	conn, err := pod.dialUntil(time.Now().Add(lendTimeout))
	if errors.Is(err, errEnded) {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, d.noteSilence(err)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(lendTimeout))
	_, _ = fmt.Fprintf(conn, "POST /v1/sockets?%s HTTP/1.1\r\nHost: pod\r\n\r\n", query.Encode())
	answer, control := make([]byte, 512), make([]byte, unix.CmsgSpace(4*api.MaxSockets))
	socket, _ := conn.(*net.UnixConn)
	n, controlBytes, _, _, err := socket.ReadMsgUnix(answer, control)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, nil, d.noteSilence(err)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("pod %s lends no socket: %w", pod.Name, err)
	}
	sockets = ingress.ReceivedDescriptors(control[:controlBytes])
	var refusal []byte
	response, err := http.ReadResponse(bufio.NewReaderSize(bytes.NewReader(answer[:n]), len(answer)), nil)
	if err == nil {
		header = response.Header
		refusal, _ = io.ReadAll(response.Body)
	}
	if response != nil && response.StatusCode == http.StatusForbidden {
		return nil, nil, fmt.Errorf("%w: %s", ingress.ErrLocalOnly, bytes.TrimSpace(refusal))
	}
	if len(sockets) == 0 {
		return nil, nil, fmt.Errorf("pod %s lends no socket: %s", pod.Name, bytes.TrimSpace(refusal))
	}
	return sockets, header, nil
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
	d.silence = fmt.Errorf("pod %s %w: %w", d.pod.Name, errNoLoan, cause)
	d.silentUntil = time.Now().Add(lendTimeout)
	return d.silence
}
