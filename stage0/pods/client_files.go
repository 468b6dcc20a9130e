package pods

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/internal/filetree"
)

// ErrOldInit means that a pod's PID 1 lacks a route.
var ErrOldInit = errors.New("was started by an earlier release, which cannot do that; stop it and run it anew")

// explainRoute is for a route that earlier releases lack.
func (p *Pod) explainRoute(err error) error {
	if control.HasStatus(err, control.StatusNotFound) {
		return fmt.Errorf("pod %s %w", p.Name, ErrOldInit)
	}
	return err
}

// Inspect asks a live pod what it runs.
func (p *Pod) Inspect() (*api.Inspection, error) {
	body, err := p.call("GET /v1/inspect", nil, answerTimeout)
	if err != nil {
		return nil, p.explainRoute(err)
	}
	inspection := &api.Inspection{}
	return inspection, json.Unmarshal(body, inspection)
}

// InitPid returns the pid of a live pod's PID 1, or 0 if this process cannot see it.
func (p *Pod) InitPid() int {
	client, err := p.client(0)
	if err != nil {
		return 0
	}
	conn, err := client.Dial()
	if err != nil {
		return 0
	}
	defer func() { _ = conn.Close() }()
	if peer := control.Peer(conn); peer != nil {
		return int(peer.Pid)
	}
	return 0
}

// ReadFiles gives the sink the tree at a path of an app.
func (p *Pod) ReadFiles(app, path string, sink filetree.Sink) error {
	response, err := p.openFiles("POST /v1/files/read", url.Values{"target": {app}, "path": {path}})
	if err != nil {
		return err
	}
	defer response.Close()
	return filetree.Receive(response.Stream(), sink)
}

// A Destination is where a tree goes in an app. Its fields are those of a filetree.Writer.
type Destination struct {
	App, Path, Name string
	KeepOwners      bool
}

// WriteFiles has the pod make the tree that send gives its sink.
func (p *Pod) WriteFiles(to Destination, send func(filetree.Sink) error, warn func(message string)) error {
	query := url.Values{"target": {to.App}, "path": {to.Path}, "name": {to.Name}}
	if to.KeepOwners {
		query.Set("owners", "keep")
	}
	response, err := p.openFiles("POST /v1/files/write", query)
	if err != nil {
		return err
	}
	defer response.Close()
	answered := make(chan error, 1)
	// The answer has messages and an outcome, but no entry.
	go func() {
		answered <- filetree.Receive(response.Stream(), &filetree.Writer{Root: filetree.Root{FD: -1}, Warn: warn})
	}()
	sender := filetree.NewSender(response.Conn)
	sendErr := send(sender)
	sender.End(sendErr)
	if errors.Is(sendErr, filetree.ErrCutOff) {
		return cmp.Or(<-answered, sendErr)
	}
	return cmp.Or(sendErr, <-answered)
}

func (p *Pod) openFiles(route string, query url.Values) (*control.Response, error) {
	response, err := p.open(control.Request{Route: route, Query: query}, answerTimeout)
	if err != nil {
		return nil, p.explainRoute(err)
	}
	// Only the answer's start has a time limit.
	_ = response.Conn.SetDeadline(time.Time{})
	return response, nil
}
