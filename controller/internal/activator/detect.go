package activator

import (
	"bufio"
	"io"
	"net/http"
	"net/netip"
	"time"
)

const (
	// detectWait is how long requests wait for a container to answer the offer of h2c.
	detectWait = time.Second
	// detectTimeout is how long an answer still counts. Until it comes, the instance is spoken to in HTTP/1.
	detectTimeout = 10 * time.Second
)

// detect is the revision's own first request, so no other waits for it at a cold start. Only an answer is
// remembered: after a silence or a broken connection, the revision's next instance is asked again.
func (d *Dispatcher) detect(i *instance, pod Pod, port int) {
	finish := func(protocol string) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if protocol != "" {
			i.revision.Protocol = protocol
		}
		if i.detecting {
			i.detecting = false
			d.offer(i, pod)
		}
		i.upstream.speak(protocol)
	}
	timer := time.AfterFunc(detectWait, func() { finish("") })
	defer timer.Stop()
	finish(detectProtocol(pod, port, i.drained))
}

// detectProtocol offers the container an upgrade to h2c. It returns "" if there is no answer.
func detectProtocol(pod Pod, port int, drained <-chan struct{}) string {
	deadline := time.Now().Add(detectTimeout)
	local := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	conn, err := pod.DialTCP(local, port)
	for pause := firstPause; err != nil; pause = min(2*pause, lastPause) {
		if time.Now().After(deadline) {
			return ""
		}
		select {
		case <-drained:
			return ""
		case <-time.After(pause):
		}
		conn, err = pod.DialTCP(local, port)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(deadline)
	_, _ = io.WriteString(conn, "OPTIONS / HTTP/1.1\r\nHost: localhost\r\nUser-Agent: podinit\r\n"+
		"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAIAAAAA\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), nil)
	if err != nil {
		return ""
	}
	_ = response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols && response.Header.Get("Upgrade") == "h2c" {
		return "h2c"
	}
	return "http1"
}
