package stage1

import (
	"io"
	"net/http"

	"podinit/stage1/internal/minihttp"
)

// answerFreeze freezes the apps for as long as the client stays, so a client
// that is killed leaves none frozen. The answer's end says that they run again.
func (c *control) answerFreeze(e *minihttp.Exchange) {
	var wake chan struct{}
	c.onLoop(func() { wake = c.beginFreeze() })
	if wake == nil {
		e.Text(http.StatusConflict, "the pod is frozen already, or is not at rest\n")
		return
	}
	defer c.onLoop(c.endFreeze)
	defer func() { _ = c.setFrozen(false) }()
	if err := c.setFrozen(true); err != nil {
		e.Text(http.StatusNotImplemented, "freeze the apps: "+err.Error()+"\n")
		return
	}
	_, _ = io.WriteString(e.Conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
	select {
	case <-wake:
	case <-e.Gone():
	}
}
