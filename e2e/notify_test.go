package e2e

import (
	"net"
	"strings"
	"testing"
	"time"

	"podinit/internal/podtest"
)

func TestReadyIsSentWithNoWritableDirectory(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
apps:
- name: a
  command: [sleep, "999"]
  readinessProbe: {exec: {command: [test, -e, v/ready]}, periodSeconds: 0.05}`)
	manager, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "@" + p.Name})
	p.Must(err)
	defer func() { _ = manager.Close() }()
	hear := func(timeout time.Duration) string {
		text := make([]byte, 256)
		p.Must(manager.SetReadDeadline(time.Now().Add(timeout)))
		n, _ := manager.Read(text)
		return string(text[:max(n, 0)])
	}
	p.Cmd.Args = []string{p.Cmd.Path, "run", "--isolation=none", "--name", p.Name, "pod.yaml"}
	// Each mount is made read-only in a namespace of podinit's own.
	p.Wrap(`export NOTIFY_SOCKET=@` + p.Name + `; unset PODINIT_ROOT
		exec unshare -m sh -c 'for m in $(findmnt -rno TARGET); do mount -o remount,bind,ro $m; done; exec "$@"' sh "$@"`)
	p.Start().Await("the warning", func() bool { return strings.Contains(p.Stderr(), "no directory can be written") })
	p.Equal(hear(200*time.Millisecond), "")
	p.Write("v/ready", "")
	p.Equal(hear(podtest.Timeout), "STATUS=pod "+p.Name+" has started")
	p.Equal(hear(podtest.Timeout), "READY=1")
	p.Stop(143)
}
