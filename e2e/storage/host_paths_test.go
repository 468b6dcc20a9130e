package storage

import (
	"os"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func TestEachStartMountsWhatIsAtThePathNow(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `
volumes:
- {name: file, hostPath: {path: host/app.conf, type: File}}
- {name: dir, hostPath: {path: host/dir}}
- {name: link, hostPath: {path: host/current}}
apps:
- name: a
  rootfs: fs
  command: [sleep, "999"]
  onFailure: restart
  volumeMounts:
  - {name: file, mountPath: /app.conf}
  - {name: dir, mountPath: /dir}
  - {name: dir, mountPath: /part, subPath: f}
  - {name: link, mountPath: /current, readOnly: true}`, engine)
		deploy := func(version string) {
			p.Write("host/app.conf.new", version+"\n")
			p.Must(os.Rename(p.Path("host/app.conf.new"), p.Path("host/app.conf")), os.RemoveAll(p.Path("host/dir")))
			p.Write("host/dir/f", version+"\n")
			p.Write("host/"+version+"/f", version+"\n")
			p.Must(os.Symlink(version, p.Path("host/next")), os.Rename(p.Path("host/next"), p.Path("host/current")))
		}
		const read = "echo $(cat /app.conf /dir/f /part /current/f)"
		deploy("one")
		p.Equal(shell(awaitReady(p.Detach()), "a", read), "one one one one")
		for _, version := range []string{"two", "three"} {
			deploy(version)
			p.Do(0, "restart", p.Name+"/a")
			p.Equal(shell(awaitReady(p), "a", read), version+" "+version+" "+version+" "+version)
		}

		// A start fails while the path is missing, and works again when it is back.
		p.Must(os.Remove(p.Path("host/app.conf")))
		p.Do(0, "signal", "KILL", p.Name+"/a")
		p.Await(
			"a failed start",
			func() bool { return strings.Contains(p.Read("events"), "app.conf: no such file or directory") },
		)
		deploy("four")
		p.Equal(shell(awaitReady(p), "a", read), "four four four four")
	})
}

func TestAnAppCannotRedirectAHostPathForItsNextStart(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
volumes: [{name: outer, hostPath: {path: v}}, {name: inner, hostPath: {path: v/inner}}]
apps:
- name: a
  rootfs: fs
  command: [sh, -c, 'cat /inner/canary; mv /outer/inner /outer/was; ln -s ../private /outer/inner; exit 1']
  onFailure: restart
  maxRestarts: 1
  volumeMounts: [{name: outer, mountPath: /outer}, {name: inner, mountPath: /inner}]`)
	p.Write("v/inner/canary", "granted\n")
	p.Write("private/canary", "private\n")
	p.Start().Ends(125).Equal(p.Stdout(), "granted\n")
	p.Contains(p.Stderr(), `by a link in volume "outer", which an app can write`)
}

func TestAHostPathAboveTheStateRootHidesIt(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `
volumes: [{name: above, hostPath: {path: .}}, {name: root, hostPath: {path: state}}]
apps:
- name: a
  rootfs: fs
  command: [sh, -c, 'for dir in /above/state /root /named; do echo $dir: $(ls $dir); done']
  volumeMounts:
  - {name: above, mountPath: /above, readOnly: true}
  - {name: above, mountPath: /named, subPath: state, readOnly: true}
  - {name: root, mountPath: /root, readOnly: true}`, engine)
		p.Must(os.Mkdir(p.Path("state"), 0o700))
		p.Start().Ends(0).Equal(p.Stdout(), "/above/state:\n/root: pods\n/named: pods\n")
	})
}

func TestABindMountOfTheStateRootIsHiddenToo(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
volumes: [{name: v, hostPath: {path: v}}]
apps: [{<<: *app, name: a, command: [sh, -c, 'echo $(ls /v/alias): $(ls /v/alias/state)']}]`)
	p.Wrap(`mkdir state v/alias && exec unshare -m sh -c 'mount --bind . v/alias && exec "$@"' sh "$@"`)
	p.Start().Ends(0).Contains(p.Stdout(), " state ", ":\n")
}

func TestPodmansSuffixIsTakenOffAMountPath(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, `
volumes: [{name: v, hostPath: {path: v}}]
apps:
- name: a
  rootfs: fs
  command: [sh, -c, 'echo precious >/data/db; ! touch /config/x 2>/dev/null && test -d /pci/0000:00']
  volumeMounts: [{name: v, mountPath: "/data:Z"}, {name: v, mountPath: "/config:ro,z"}, {name: v, mountPath: "/pci/0000:00"}]`)
	p.Equal(p.Read("v/db"), "precious\n")
	refusal := runOther(
		p,
		125,
		`{volumes: [{name: v}], apps: [{name: a, command: ["true"], volumeMounts: [{name: v, mountPath: "/d:U"}]}]}`,
	)
	p.Contains(refusal, "other.yaml:1:", "the mount option U is not supported")
}
