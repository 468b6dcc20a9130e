package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

const neighbours = `
volumes: [{name: v, hostPath: {path: v}}, {name: private, emptyDir: {uid: 999}}]
securityContext: {runAsUser: 999}
exitPolicy: onAny
apps:
- name: db
  rootfs: fs
  env: {PASSWORD: secret}
  command: [sh, -c, 'echo rows >/private/table; touch /v/up; exec sleep 999']
  volumeMounts: [{name: v, mountPath: /v}, {name: private, mountPath: /private}]
- <<: *app
  name: cache
  command:
  - sh
  - -c
  - |
    until test -e /v/up; do sleep 0.01; done
    cat /proc/*/environ /proc/*/root/private/table 2>/dev/null | tr '\0' '\n' | grep -e PASSWORD -e rows | sort -u
`

func TestAppsOfOneUserSeeEachOtherOnlyIfThatIsStated(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 0, neighbours, engine, "--log-format=raw")
		p.Equal(p.Stdout(), "")
		p = podtest.Run(t, 0, "shareProcessNamespace: true"+neighbours, engine, "--log-format=raw")
		p.Equal(p.Stdout(), "PASSWORD=secret\nrows\n")
	})
}

func TestAnAppHasAnInitOfItsOwn(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Start(t, `
apps:
- <<: *app
  name: a
  command:
  - sh
  - -c
  - |
    su web -s /bin/sh -c 'exec sleep 999' &
    until ps -o user,comm | grep -q 'web  *sleep'; do sleep 0.01; done
    sh -c 'sh -c "sleep 0.05" & echo $! >/tmp/orphan'
    while test -e /proc/$(cat /tmp/orphan); do sleep 0.01; done
    echo "to the log of $(cat /proc/1/comm)" >/proc/1/fd/1
    exec sleep 999`, engine)
		p.Await("the app", func() bool { return p.Stdout() != "" })
		p.Equal(p.Stdout(), "to the log of podinit-init\n")
		p.Stop(143).Equal(strconv.Itoa(p.App("a").State.Terminated.Signal), "15")
	})
}

func TestASignalToAnAppsInitGoesToItsCommand(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 7, `
apps:
- <<: *app
  name: a
  securityContext: {runAsUser: 999}
  onFailure: restart
  maxRestarts: 1
  command: [sh, -c, 'trap "echo hung up >/proc/1/fd/1; exit 7" HUP; (kill -HUP 1); IDLE']`, engine)
		p.Equal(p.Stdout(), "hung up\nhung up\n")
	})
}

func TestAnAppsInitGivesNothingAway(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, `
apps:
- <<: *app
  name: a
  command:
  - sh
  - -c
  - |
    echo $(ls /proc/1/root/ /proc/1/root/.. /proc/1/cwd/../.. | grep -v :) $(ls /proc/1/fd)
    echo $(grep -E '^(CapPrm|CapBnd|NoNewPrivs|Seccomp):' /proc/1/status | cut -f2 | sed 's/^0*$$/0/')
    (: >/proc/1/root/new) 2>&1 | grep -c Read-only
    (: >/proc/1/fd/3) 2>&1 | grep -c 'No such device'`)
	p.Equal(p.Stdout(), "podinit-init podinit-init podinit-init 0 1 2 3\n0 0 1 2\n1\n1\n")
}

func TestAnAppWhoseInitIsKilledGetsAnother(t *testing.T) {
	t.Parallel()
	p := podtest.Start(
		t,
		`apps: [{<<: *app, name: a, onFailure: restart, command: [sh, -c, 'echo up >/proc/1/fd/1; exec sleep 999']}]`,
	)
	p.Await("the app", func() bool { return p.Stdout() == "up\n" })
	p.Must(syscall.Kill(appInitsOf(p)[0], syscall.SIGKILL))
	p.Await("its next run", func() bool { return p.Stdout() == "up\nup\n" })
	p.Stop(143).Equal(strconv.Itoa(p.App("a").RestartCount), "1")
}

func appInitsOf(p *podtest.Pod) (pids []int) {
	names, _ := filepath.Glob("/proc/[0-9]*/comm")
	podInit := p.Init()
	for _, name := range names {
		comm, _ := os.ReadFile(name)
		pid, _ := strconv.Atoi(strings.Split(name, "/")[2])
		if string(comm) == "podinit-init\n" && podtest.ProcessStatus(pid, "PPid") == podInit {
			pids = append(pids, pid)
		}
	}
	return pids
}
