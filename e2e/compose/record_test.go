//go:build conformance

package compose

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"podinit/internal/podtest/node"
)

// recordVariable names the directory for TestRecord's results.
const recordVariable = "PODINIT_RECORD_COMPOSE"

// record runs each project under docker-compose, over podman's socket. scripts/compose/record.sh asks for it.
func record(t *testing.T) {
	compose, err := exec.LookPath("docker-compose")
	must(t, err)
	// CNI's plugins resolve no names, so netavark takes their place. It lies beside docker-compose.
	node.StartPodman(t, "[engine]\nruntime = \"runc\"\nhelper_binaries_dir = ["+strconv.Quote(filepath.Dir(compose))+
		", \"/usr/libexec/podman\", \"/usr/bin\"]\n[containers]\ndefault_ulimits = []\n")
	write(t, "/etc/containers/containers.conf.d/zz.conf", "[network]\nnetwork_backend = \"netavark\"\n", 0o644)
	for _, image := range images(t) {
		node.Podman(t, "load", "--input", image.Archive(t)).Exits(0)
	}
	socket := "/run/podman.sock"
	service := exec.Command("podman", "system", "service", "--time=0", "unix://"+socket)
	service.Dir = node.Scratch(t, "")
	must(t, service.Start())
	node.Await(t, "podman's socket", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	for _, name := range projectNames(t, "projects") {
		t.Run(name, func(t *testing.T) {
			dir := unpack(t, "testdata/projects/"+name+".txt")
			r := runScript(t, dir, "docker.sh", "DOCKER_HOST=unix://"+socket)
			t.Log(r)
			write(t, filepath.Join(os.Getenv(recordVariable), name+".txt"), r.Stdout, 0o644)
		})
	}
}

func TestRecord(t *testing.T) {
	if os.Getenv(recordVariable) == "" {
		t.Skip("scripts/compose/record.sh runs this")
	}
	node.Sandboxed(t, record, "compose")
}
