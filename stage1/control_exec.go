package stage1

import (
	"context"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"

	"podinit/internal/api"
	"podinit/internal/record"
	"podinit/stage1/internal/minihttp"
)

// answerExec runs a command beside a running app, or over the files of a held one.
func (c *control) answerExec(e *minihttp.Exchange, target string) {
	s, a := &session{frames: &api.Frames{W: e.Conn}, conn: e.Conn}, c.appNamed(target)
	if err := json.Unmarshal(
		e.Body,
		&s.ExecRequest,
	); err != nil || a == nil || len(s.Command) == 0 ||
		s.Command[0] == "" ||
		strings.Contains(strings.Join(slices.Concat(s.Command, s.Env), "")+s.Dir, "\x00") {
		e.Text(http.StatusBadRequest, "name an app as the target, and send JSON with a command\n")
		return
	}
	if s.Dir != "" && !path.IsAbs(s.Dir) {
		e.Text(http.StatusBadRequest, "the working directory must be an absolute path\n")
		return
	}
	var r *run
	var ctx context.Context
	var alone bool
	c.onLoop(func() { r, ctx, alone = c.admitSession(a) })
	if r == nil {
		e.Text(
			http.StatusConflict,
			target+" is not running; in a held pod, an app that ran takes one command at a time\n",
		)
		return
	}
	e.Upgrade(api.ExecProtocol)
	code, err := s.run(ctx, r, alone, e.Rest)
	// A restart of the app waits for this, and must not wait for a slow client.
	r.dismissSession(alone)
	s.finishOutput()
	last := []byte{byte(code)}
	if err != nil {
		last = append([]byte{byte(exitCodeOf(err))}, record.Truncate(err.Error(), api.MaxFrame-1)...)
	}
	_ = s.frames.Send(api.FrameExit, last)
}
