package controller

import (
	"fmt"
	"time"
)

// The routes of a controller's socket, which speaks package control's protocol. The body of
// a POST is a request, and its answer is the outcome as text, once the change has been
// stored and acted on. Status 412 stands for ErrReplaced.
const (
	routeApply = "POST /v1/apply"
	routeScale = "POST /v1/scale"
	routeUndo  = "POST /v1/undo"
	routeStop  = "POST /v1/stop"

	routeRestart = "POST /v1/restart"
	routePause   = "POST /v1/pause"
	routeResume  = "POST /v1/resume"
	routeStart   = "POST /v1/start"

	// routeWatch switches to watchProtocol. If there are too many watchers, it answers with one Report.
	routeWatch = "GET /v1/watch"
)

// statusTemplateFixed is the status that stands for errTemplateFixed.
const statusTemplateFixed = 422

// watchProtocol is a line of JSON with the Report, at once and at each change.
const watchProtocol = "podinit-watch"

// A request is the body of a POST.
type request struct {
	// UID is that of the workload that the client means.
	UID    string  `json:"uid,omitempty"`
	Change *Change `json:"change,omitempty"`
	// Number is the replicas, or a revision.
	Number int `json:"number,omitempty"`
	// At is when a restart or a start was asked for. It keeps a request that is sent again from acting twice.
	At time.Time `json:"at,omitzero"`
	// Grace is how long a stop may take.
	Grace *time.Duration `json:"grace,omitempty"`
	// Expires is when the client gives up. A controller that was stuck until then must not make the change.
	Expires time.Time `json:"expires,omitzero"`
}

const maxRequestBytes = 32 << 20

// checkSize refuses a change that would leave no room for the rest of a request.
func (change *Change) checkSize() error {
	if len(asJSON(change)) <= maxRequestBytes-1024 {
		return nil
	}
	return fmt.Errorf("a request to a controller may be at most %d MiB, which holds about %d MiB of manifests; "+
		"give only the files that this workload uses", maxRequestBytes>>20, maxRequestBytes*3/4>>20)
}
