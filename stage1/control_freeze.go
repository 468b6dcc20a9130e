package stage1

import (
	"podinit/internal/control"
)

// answerFreeze freezes the apps for as long as the client stays, so a client
// that is killed leaves none frozen. The answer's end says that they run again.
func (c *controlServer) answerFreeze(e *control.Exchange) {
	var wake chan struct{}
	c.onLoop(func() { wake = c.beginFreeze() })
	if wake == nil {
		e.Error(control.StatusConflict, "the pod is frozen already, or is not at rest")
		return
	}
	defer c.onLoop(c.endFreeze)
	defer func() { _ = c.setFrozen(false) }()
	if err := c.setFrozen(true); err != nil {
		e.Error(control.StatusNotImplemented, "freeze the apps: "+err.Error())
		return
	}
	e.Begin()
	select {
	case <-wake:
	case <-e.Gone():
	}
}
