package pods

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"podinit/internal/api"
)

// retryInterval spaces out the questions to a live pod that turns them away.
const retryInterval = time.Second

// Watch calls changed with the pod's state, and again with each new one, until the pod ends.
func Watch(p *Pod, changed func(api.Glance)) {
	for ; p.fault == nil; time.Sleep(retryInterval) {
		r, err := p.ask(http.MethodGet, "watch", nil, nil, 0)
		if errors.Is(err, errEnded) {
			return
		} else if err != nil {
			continue
		}
		for lines := json.NewDecoder(r.rest); ; {
			var glance api.Glance
			if lines.Decode(&glance) != nil {
				_ = r.conn.Close()
				return
			}
			changed(glance)
		}
	}
}

// Dismiss stops the pod, and leaves the clearing up to its owner. Unless killAt is
// zero, it ends the grace period.
func Dismiss(p *Pod, killAt time.Time) {
	for ; p.fault == nil; time.Sleep(retryInterval) {
		query := url.Values{}
		if !killAt.IsZero() {
			query.Set("grace", strconv.FormatFloat(max(time.Until(killAt), 0).Seconds(), 'f', 3, 64))
		}
		if r, err := p.ask(http.MethodPost, "stop", query, nil, 0); err == nil {
			_ = r.conn.Close()
			return
		} else if errors.Is(err, errEnded) {
			return
		}
	}
}
