package stage1

import (
	"time"

	"podinit/internal/control"
)

// headlineInterval keeps a crash loop from making a line of each event.
const headlineInterval = 100 * time.Millisecond

// answerHeadlines sends the pod's state in one line, and again whenever that changes, until the pod ends.
func (c *controlServer) answerHeadlines(e *control.Exchange) {
	e.Begin()
	told := ""
	for gone := e.Gone(); ; {
		var line string
		var changed <-chan struct{}
		var isOver bool
		c.onLoop(func() { line, changed, isOver = c.policy.Headline(), c.nextChange(), c.code != nil })
		if line != told && e.Send([]byte(line+"\n")) != nil || isOver {
			return
		}
		told = line
		select {
		case <-changed:
		case <-gone:
			return
		}
		select {
		case <-time.After(headlineInterval):
		case <-c.ended:
		}
	}
}
