package controller

import (
	"encoding/json"
	"errors"

	"podinit/internal/control"
	"podinit/manifest"
)

// routeOpen, on a namespace's socket, has the controller run a workload. Its body is an openRequest, and status 412
// stands for ErrRunning.
const routeOpen = "POST /v1/workloads"

// An openRequest names a workload. With a Change it is to be created, and without one adopted.
type openRequest struct {
	Key    string  `json:"key"`
	Change *Change `json:"change,omitempty"`
	// UID is for a new workload. It keeps a request that is sent again from finding its own name in use.
	UID    string `json:"uid,omitempty"`
	Caller place  `json:"caller"`
}

func (n *namespaceController) serve() {
	server := &control.Server{
		Handle:          n.answer,
		Authorize:       authorize,
		MaxClients:      maxClients,
		MaxRequestBytes: maxRequestBytes,
	}
	server.Serve(n.listener)
}

func (n *namespaceController) answer(e *control.Exchange) {
	n.requests.Add(1)
	defer n.trimmer.Worked()
	defer n.poke()
	defer n.requests.Add(-1)
	if e.Route() == routeOpen {
		n.answerOpen(e)
	} else if !n.answerNetwork(e) {
		e.Error(control.StatusNotFound, "no such route")
	}
}

func (n *namespaceController) answerOpen(e *control.Exchange) {
	var r openRequest
	err := json.Unmarshal(e.Body, &r)
	dir := store{n.Root, r.Key}
	isWhole := r.Change == nil || r.Change.Workload != nil && r.Change.Template != nil
	if err != nil || !isWhole || !manifest.IsKey(r.Key) || dir.namespace(r.Change) != n.Namespace {
		e.Error(control.StatusBadRequest, "the namespace's controller cannot read this request")
		return
	}
	<-n.recovered
	if !n.work.tryBegin() {
		// The client sends it again, to the successor.
		return
	}
	defer n.work.end()
	switch err := n.open(dir, &r); {
	case errors.Is(err, ErrRunning):
		e.Error(control.StatusPreconditionFailed, err.Error())
	case err != nil:
		e.Error(control.StatusConflict, err.Error())
	default:
		e.Text(control.StatusOK, "")
	}
}

func (n *namespaceController) open(dir store, r *openRequest) error {
	if r.Change != nil && n.isShuttingDown() {
		return errors.New("namespace " + n.Name + " is shutting down")
	}
	if w := dir.find(); w != nil && w.desired != nil && w.desired.UID == r.UID {
		return nil
	}
	var err error
	if r.Change == nil {
		err = n.takeOverOutdated(dir)
	} else {
		err = n.checkPlace(r.Caller, r.Change.Settings)
	}
	if err != nil {
		return err
	}
	options := detached()
	options.UID = r.UID
	c, err := n.claim(dir, options)
	if err != nil {
		return err
	}
	return n.run(c, r.Change)
}
