package change

import (
	"testing"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

func TestANewImageStaysLeased(t *testing.T) {
	t.Parallel()
	// Without a record, only PID 1's leases keep the images.
	for name, keep := range map[string]bool{"with a record": true, "with --rm": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := pod{podtest.New(t, `
volumes: [{name: bin, hostPath: {path: fs/bin}}]
apps:
- {name: db, rootfs: fs, `+idle+`}
- {name: web, image: 'localhost/web:1', volumeMounts: [{name: bin, mountPath: /bin}], `+idle+`}
`), t}
			imagetest.Tags{
				"localhost/web:1": withVolumes(`"/data":{}`, "version=one", "data/"),
				"localhost/web:2": withVolumes(`"/cache":{},"/data":{}`, "version=two", "cache/", "data/"),
			}.Layout().Write(p.Path("images"))
			p.Do(0, "image", "import", "images")
			if keep {
				p.Keep()
			}
			p.Detach().Do(0, "wait", "--for", "ready", p.Name)
			p.in("web", "echo row >/data/table")

			p.edit("web:1", "web:2")
			p.Contains(p.apply(0), "web restarted (image")
			p.Equal(p.runs("db", "web"), "db=1 web=2")
			p.Equal(p.in("web", "cat /version /data/table; ls /cache"), "tworow")
			p.Contains(p.Do(125, "image", "rm", "localhost/web:2"), "in use")
			p.Do(0, "image", "rm", "localhost/web:1")
			p.Do(0, "restart", p.Name+"/web")
			p.Do(0, "rm", "--force", p.Name)
			p.Do(0, "image", "rm", "localhost/web:2")
		})
	}
}

func withVolumes(volumes string, files ...string) *imagetest.Image {
	return imagetest.Spec{Config: `{"Volumes":{` + volumes + `}}`, Layers: [][]byte{imagetest.Tar(files...)}}.Build()
}
