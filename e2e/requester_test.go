package e2e

import (
	"testing"

	"podinit/internal/podtest"
)

func TestRequestNamesWhoAsked(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `apps: [{<<: *app, name: a, command: [sleep, "999"]}]`)
	p.AwaitEvent("started", "a", 1)
	p.Do(0, "restart", p.Name+"/a")
	p.Stop(143).
		Contains(p.Stderr(), "on request of "+map[bool]string{true: "uid 0", false: "the pod's owner"}[podtest.User() == ""])
	podtest.RerunAs(t, podtest.Bare, t.Name())
}
