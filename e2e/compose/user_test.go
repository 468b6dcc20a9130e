package compose

import (
	"os"
	"path/filepath"
	"testing"

	"podinit/internal/podtest"
)

func TestFilesAndVolumesOutliveAStop(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, "")
	write(t, p.Path("shop/compose.yaml"), `
services:
  db:
    image: app
    init: true
    command: sh -c 'echo run >>/runs; echo row >>/data/rows; exec httpd -f -h /'
    volumes: [data:/data]
  web:
    image: app
    init: true
    command: sleep 999
    depends_on: [db]
volumes:
  data:
`, 0o644)
	up := func() { p.Do(0, "up", "-d", "shop", "--image", "*="+podtest.Rootfs(t)) }
	awaitFile := func(name, want string) {
		p.Await(name+" to be "+want, func() bool {
			got, _ := p.Command("exec", "web", "--", "wget", "-qO-", "http://db"+name).Output()
			return string(got) == want
		})
	}
	defer p.Do(0, "down", "shop", "--volumes")
	up()
	awaitFile("/runs", "run\n")
	p.Do(0, "stop", "db")
	up()
	awaitFile("/runs", "run\nrun\n")
	p.Do(0, "down", "shop")
	if left, _ := filepath.Glob(p.Path("state/containers/v1/*")); left != nil {
		t.Errorf("down has left %q", left)
	}
	up()
	awaitFile("/runs", "run\n")
	awaitFile("/data/rows", "row\nrow\nrow\n")
	if _, err := os.Stat(p.Path("state/claims/v1/shop/data/rows")); err != nil {
		t.Error(err)
	}
}

func TestWithoutRoot(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Equipped, "TestFilesAndVolumesOutliveAStop")
}
