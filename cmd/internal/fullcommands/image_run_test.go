package fullcommands

import (
	"os"
	"testing"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

func TestAPodRunsAStoredImageAndKeepsIt(t *testing.T) {
	busybox, err := os.ReadFile(podtest.Rootfs(t) + "/bin/busybox")
	p := podtest.New(t, "apps: [{name: a, image: app}]")
	built := imagetest.Spec{
		Layers: [][]byte{
			imagetest.Files{"busybox": busybox}.Tar(),
			imagetest.Tar("w/ owner=7:7", "w/gone", "w/kept"),
			imagetest.Tar("w/.wh.gone", "sh=>busybox"),
		},
		Config: `{"Entrypoint":["/sh","-c"],` +
			`"Cmd":["echo $A $(/busybox id -u) *; /busybox touch new && echo up && exec /busybox sleep 600"],` +
			`"Env":["A=1"],"User":"7","WorkingDir":"/w"}`,
	}.Build()
	p.Must(err, os.WriteFile(p.Path("app.tar"), imagetest.Tags{"app": built}.DockerArchive().Tar(), 0o600))
	image := func(words ...string) string {
		out, _ := p.Command(append([]string{"image"}, words...)...).CombinedOutput()
		return string(out)
	}
	p.Contains(image("import", p.Path("app.tar")), "docker.io/library/app:latest")
	p.Start().Await("the app's output", func() bool { return p.Stdout() == "1 7 kept\nup\n" })
	p.Contains(image("rm", "app"), "is in use by a running pod")
	p.Equal(image("prune", "--all"), "")
	p.Stop(143)
	p.Contains(image("rm", "app"), "removed")
}
