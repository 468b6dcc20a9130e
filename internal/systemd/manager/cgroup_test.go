package manager

import (
	"fmt"
	"testing"
)

func TestLocate(t *testing.T) {
	const user = "/user.slice/user-7.slice/user@7.service"
	for _, c := range []struct{ manager, cgroup, want string }{
		{"", "/system.slice/cron.service", "system.slice cron.service"},
		{"", "/init.scope", " init.scope"},
		{"", "/_cpu.slice/a.service/payload", "cpu.slice a.service"},
		{"", user + "/app.slice/terminal.scope", "user-7.slice user@7.service"},
		{user, user + "/app.slice/terminal.scope", "app.slice terminal.scope"},
		{user, "/user.slice/user-7.slice/session-1.scope", " "},
	} {
		slice, unit := (&manager{cgroup: c.manager}).locate(c.cgroup)
		if got := slice + " " + unit; got != c.want {
			t.Errorf("%s under %q: got %q, want %q", c.cgroup, c.manager, got, c.want)
		}
	}
}

func TestSliceCgroup(t *testing.T) {
	for slice, want := range map[string]string{
		"":            "/m",
		"-.slice":     "/m",
		"a-b-c.slice": "/m/a.slice/a-b.slice/a-b-c.slice",
	} {
		if got := (&manager{cgroup: "/m"}).sliceCgroup(slice); got != want {
			t.Errorf("%q: got %s, want %s", slice, got, want)
		}
	}
}

func TestCPUMask(t *testing.T) {
	if got := fmt.Sprintf("%08b", cpuMask("0-2,9")); got != "[00000111 00000010]" {
		t.Errorf("got %s", got)
	}
}
