package pods

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// Freeze keeps the pod's apps frozen until ctx ends, or until the pod needs
// them: to stop, for one. It returns once they run again.
func (d *Dialer) Freeze(ctx context.Context) error {
	pod := d.pod
	conn, err := pod.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "POST /v1/freeze HTTP/1.1\r\nHost: pod\r\n\r\n")
	socket, _ := conn.(*net.UnixConn)
	defer context.AfterFunc(ctx, func() { _ = socket.CloseWrite() })()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return fmt.Errorf("pod %s %w", pod.Name, errEnded)
	}
	defer func() { _ = response.Body.Close() }()
	if refusal, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return errors.New(strings.TrimSpace(string(refusal)))
	}
	return nil
}
