package stage1

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/internal/record"
)

// admitExec answers an exec, and reports whether there was room for it.
func (c *controlServer) admitExec(e *control.Exchange, target string) bool {
	if !c.commands.Take(c.maxCommands) {
		return false
	}
	defer c.commands.Release()
	return e.LongPoll(func() { c.answerExec(e, target) })
}

// answerExec runs a command beside a running app, or over the files of a held one.
func (c *controlServer) answerExec(e *control.Exchange, target string) {
	s, a := &session{frames: &api.Frames{W: e.Conn}, conn: e.Conn}, c.appNamed(target)
	err := json.Unmarshal(e.Body, &s.ExecRequest)
	hasNUL := strings.Contains(strings.Join(slices.Concat(s.Command, s.Env), "")+s.Dir, "\x00")
	if err != nil || a == nil || len(s.Command) == 0 || s.Command[0] == "" || hasNUL {
		e.Error(control.StatusBadRequest, "name an app as the target, and send JSON with a command")
		return
	}
	if s.Dir != "" && !path.IsAbs(s.Dir) {
		e.Error(control.StatusBadRequest, "the working directory must be an absolute path")
		return
	}
	var r *run
	var ctx context.Context
	var exclusive bool
	c.onLoop(func() { r, ctx, exclusive = c.admitSession(a) })
	if r == nil {
		e.Error(control.StatusConflict,
			target+" is not running; in a held pod, an app that ran takes one command at a time")
		return
	}
	e.Upgrade(api.ExecProtocol)
	code, err := s.run(ctx, r, exclusive, e.Rest)
	// A restart of the app waits for this, and must not wait for a slow client.
	c.dismissSession(r, exclusive)
	s.finishOutput()
	last := []byte{byte(code)}
	if err != nil {
		last = append([]byte{byte(exitCodeOf(err))}, record.Truncate(err.Error(), api.MaxFrame-1)...)
	}
	_ = s.frames.Send(api.FrameExit, last)
}
