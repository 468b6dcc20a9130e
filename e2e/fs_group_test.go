package e2e

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

func TestInterruptCutsFSGroupShort(t *testing.T) {
	t.Parallel()
	const spec = `securityContext: {fsGroup: 77}, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`
	const app = `[{name: a, rootfs: fs, command: [sleep, "999"], volumeMounts: [{name: v, mountPath: /v}]}]`
	p := interruptWalk(t, `{`+spec+`, apps: `+app+`}`)
	p.Contains(p.Stderr(), `volume "v": stopped by SIGINT before any app had started`)
	p.Equal(fmt.Sprint(p.Status().Reason, " ", p.Status().ExitCode), "Stopped 130")
	interruptWalk(
		t,
		`{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, `+spec+`, containers: `+app+`}}}}`,
	)
}

func interruptWalk(t *testing.T, manifest string) *podtest.Pod {
	const claim, files, group = "state/claims/v1/default/data/", 50_000, 77
	p := podtest.New(t, manifest)
	// Links are quick to make, and each is a step of the walk.
	p.Write(claim+"first", "")
	p.Write(claim+"last", "")
	for i := range files {
		p.Must(os.Link(p.Path(claim+"first"), p.Path(claim+"first"+strconv.Itoa(i))))
	}
	shared := func(name string) bool {
		var stat syscall.Stat_t
		p.Must(syscall.Stat(p.Path(claim+name), &stat))
		return stat.Gid == group
	}
	p.Start().Await("the walk to begin", func() bool { return shared("first") })
	p.Signal(syscall.SIGINT)
	p.Ends(130).Equal(fmt.Sprint(shared("last")), "false")
	return p
}
