package stage1

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"podinit/internal/control"
	"podinit/internal/filetree"
	"podinit/oci"
)

// This file answers `podinit cp`. PID 1 reads and writes the files itself, so the app needs no program.

// admitCopy answers a copy from or to an app, and reports whether there was room for it.
func (c *controlServer) admitCopy(e *control.Exchange, target string) bool {
	if !c.commands.Take(c.maxCommands) {
		return false
	}
	defer c.commands.Release()
	return e.LongPoll(func() { c.answerCopy(e, target) })
}

func (c *controlServer) answerCopy(e *control.Exchange, target string) {
	var r *run
	var ctx context.Context
	var exclusive bool
	var pid int
	c.onLoop(func() {
		if a := c.appNamed(target); a != nil {
			r, ctx, exclusive = c.admitSession(a)
		}
		if r != nil && !exclusive {
			pid = r.process.Pid()
		}
	})
	if r == nil {
		e.Error(control.StatusConflict, target+" is not running, so it has no files to copy")
		return
	}
	defer c.dismissSession(r, exclusive)
	root, owner, err := r.instance.OpenRoot(pid)
	if err != nil {
		e.Error(control.StatusConflict, err.Error())
		return
	}
	defer func() { _ = unix.Close(root.FD) }()
	e.Upgrade(filetree.Protocol)
	// A restart of the app waits for this, and must not wait for a slow client.
	defer context.AfterFunc(ctx, func() { _ = e.Conn.Close() })()
	sender := filetree.NewSender(e.Conn)
	if e.Path == "/v1/files/read" {
		sender.End(filetree.Reader{Root: root}.Read(e.Query.Get("path"), sender))
		return
	}
	writer := &filetree.Writer{
		Root:       root,
		Path:       e.Query.Get("path"),
		Name:       e.Query.Get("name"),
		Owner:      owner,
		KeepOwners: e.Query.Get("owners") == "keep",
		Warn:       sender.Skip,
	}
	sender.End(oci.WithFileIDs(root.FirstID, func() error {
		return errors.Join(filetree.Receive(e.Rest, writer), writer.Close())
	}))
}
