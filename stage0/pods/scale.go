package pods

import (
	"net/url"
	"strconv"
	"time"
)

// Scale sets the number of copies of an app that has `replicas`, and returns when the new ones have started.
func (p *Pod) Scale(app string, replicas int) error {
	query := url.Values{"app": {app}, "replicas": {strconv.Itoa(replicas)}}
	return p.callWhileAlive("POST /v1/scale", query, time.Now().Add(answerTimeout))
}
