package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

// startWithStandby returns once the layer of the app's second run has been mounted.
// That run does the check, after which the pod ends.
func startWithStandby(t *testing.T, first, check, fields string) *podtest.Pod {
	t.Helper()
	p := podtest.New(t, `
backoff: {initialSeconds: 0}
apps:
- <<: *app
  name: a
  onFailure: restart
  command: [sh, -c, 'if [ -e /v/crash ]; then `+check+`; exit 0; fi; `+first+`; until [ -e /v/crash ]; do usleep 10000; done; exit 1']
  `+fields)
	p.OwnRootfs()
	p.Start().Await("a standby layer", func() bool {
		// overlayfs makes this directory, and a restart waits for a standby that has been begun.
		made, _ := filepath.Glob(p.Path("state/pods/*/layers/a.2/work/work"))
		return len(made) > 0
	})
	return p
}

func crashAndCheck(p *podtest.Pod, want string) {
	p.Write("v/crash", "")
	p.Equal(p.Ends(0).Stdout(), want)
}

func TestRestartUsesTheStandbyLayer(t *testing.T) {
	t.Parallel()
	p := startWithStandby(
		t,
		"touch /litter",
		"ls /litter /v/crash 2>/dev/null; grep -o layers/a.[0-9] /proc/self/mountinfo | uniq",
		"",
	)
	crashAndCheck(p, "/v/crash\nlayers/a.2\n")
}

func TestStandbyIsDroppedWhenTheRootfsHasChanged(t *testing.T) {
	t.Parallel()
	p := startWithStandby(t, ":", "cat /etc/new", "")
	p.Must(os.Rename(p.Path("fs/etc"), p.Path("fs/old")), os.Mkdir(p.Path("fs/etc"), 0o755))
	p.Write("fs/etc/new", "seen\n")
	crashAndCheck(p, "seen\n")
}

func TestStandbyMasksAPathThatAppearsLater(t *testing.T) {
	t.Parallel()
	p := startWithStandby(t, ":", "cat /v/secret; echo end", "securityContext: {maskedPaths: [/v/secret]}")
	p.Write("v/secret", "leaked\n")
	crashAndCheck(p, "end\n")
}

func TestStandbyIsDroppedWithAKilledCgroup(t *testing.T) {
	t.Parallel()
	p := startWithStandby(
		t,
		"(sleep 999 &)",
		"cat /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/unified/cgroup.procs 2>/dev/null | grep -cx $$$$",
		"",
	)
	crashAndCheck(p, "1\n")
}

func TestStandbyHasTheMountsOfAFirstRun(t *testing.T) {
	t.Parallel()
	const mounts = `cut -d" " -f5,6 /proc/self/mountinfo | sort`
	p := startWithStandby(t, mounts+" >/v/first", mounts+" | diff /v/first -; grep -c \"^/proc/sys ro\" /v/first", "")
	crashAndCheck(p, "1\n")
}

func TestStandbyIsDroppedWithAKilledInit(t *testing.T) {
	t.Parallel()
	p := startWithStandby(t, "touch /v/up", "cat /proc/1/comm /proc/$$$$/comm", "")
	p.AwaitFile("v/up")
	inits := appInitsOf(p)
	// PID 1 is to find both the init gone and the file there.
	p.Must(syscall.Kill(p.Init(), syscall.SIGSTOP), syscall.Kill(inits[0], syscall.SIGKILL))
	p.Write("v/crash", "")
	p.Must(syscall.Kill(p.Init(), syscall.SIGCONT))
	p.Equal(p.Ends(0).Stdout(), "podinit-init\nsh\n")
}
