package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

const layeredApp = `
apps:
- name: a
  image: localhost/app:1
  imagePullPolicy: Never
  env: {B: manifest}
  args: ['trap "echo stopped; exit 0" USR1; echo $(id -u):$(id -g) $PWD $A $B $(ls /data) $(cat /data/kept); IDLE']`

func layeredImage(p *podtest.Pod) string {
	return dockerArchive(
		p,
		`{"Entrypoint": ["sh", "-c"], "Cmd": ["false"], "Env": ["PATH=/bin", "A=image", "B=image"], "User": "web", "WorkingDir": "/made/here", "StopSignal": "SIGUSR1"}`,
		map[string]string{"data/kept": "old", "data/gone": ""},
		map[string]string{"data/kept": "new", "data/.wh.gone": ""},
	)
}

func seesItsImage(p *podtest.Pod) {
	p.Await("the app", func() bool { return p.Stdout() != "" })
	p.Equal(p.Stdout(), "101:102 /made/here image manifest kept new\n")
}

func TestImageSuppliesWhatTheManifestLeavesOut(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, layeredApp, engine)
		importImage(p, layeredImage(p))
		seesItsImage(p.Start())

		p.Contains(p.Do(125, "image", "rm", "localhost/app:1"), "in use")
		p.Stop(0).Contains(p.Stdout(), "stopped\n")
		p.Equal(p.App("a").Image, "localhost/app:1")
		p.Do(0, "image", "rm", "localhost/app:1")
	})
}

func TestImageLayersAreFlattenedWithoutOverlayfs(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, layeredApp, "--image", "*=app.tar")
	p.Write("app.tar", layeredImage(p))
	p.Wrap(`exec unshare -m sh -c 'mkdir -p o state/pods && mount -t tmpfs o o && mkdir o/l o/u o/w &&
		mount -t overlay -o lowerdir=o/l,upperdir=o/u,workdir=o/w o state/pods && exec "$@"' sh "$@"`)
	seesItsImage(p.Start())
	p.Stop(0).Contains(p.Stderr(), "so each run copies its rootfs")
}

func TestImageWithTheMostLayers(t *testing.T) {
	t.Parallel()
	p := podtest.New(
		t,
		`apps: [{name: a, image: localhost/app:1, imagePullPolicy: Never, command: [sh, -c, 'ls /n | wc -l']}]`,
	)
	layers := make([]map[string]string, 479)
	for i := range layers {
		layers[i] = map[string]string{fmt.Sprint("n/", i): ""}
	}
	importImage(p, dockerArchive(p, "{}", layers...))
	p.Equal(p.Start().Ends(0).Stdout()+p.Stderr(), "479\n")
}

func TestDeviceNodeInARootCannotBeOpened(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sh, -c, ': >/kmsg']}]`)
	p.OwnRootfs()
	p.Must(unix.Mknod(p.Path("fs/kmsg"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 11))))
	p.Start().Ends(1).Contains(p.Stderr(), "Operation not permitted")
}

func TestImageIsTheHostOnlyIfMappedToIt(t *testing.T) {
	t.Parallel()
	const manifest = `apps: [{name: a, image: localhost/app:1, imagePullPolicy: Never, command: [test, -d, /usr]}]`
	p := podtest.Run(t, 125, manifest)
	p.Contains(p.Stderr(), "localhost/app:1")
	p.Equal(strings.TrimSpace(p.Read("events")), "")
	podtest.Run(t, 0, manifest, "--image", "*=/")
	podtest.Run(t, 1, manifest, "--image", "*=fs")
}
