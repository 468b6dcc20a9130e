package node

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

// StartPodman gives the sandbox an /etc/containers of its own, with that
// containers.conf, and loads the pause image and these.
func StartPodman(t *testing.T, config string, images ...Image) {
	t.Helper()
	podtest.Need(t, "podman", "conmon", "iptables", "/usr/lib/cni/bridge")
	etc := Scratch(t, "containers")
	must(t, os.MkdirAll(filepath.Join(etc, "containers.conf.d"), 0o755))
	for name, text := range map[string]string{
		"containers.conf": config,
		"policy.json":     `{"default": [{"type": "insecureAcceptAnything"}]}`,
		"registries.conf": "[[registry]]\nlocation = \"localhost\"\nblocked = true\n",
		"storage.conf": fmt.Sprintf("[storage]\ndriver = \"overlay\"\ngraphroot = %q\n"+
			"runroot = \"/run/storage\"\n", Scratch(t, "storage")),
		// There is no systemd here.
		"containers.conf.d/sandbox.conf": fmt.Sprintf(`
[containers]
log_driver = "k8s-file"
[network]
network_backend = "cni"
network_config_dir = %q
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
infra_image = "localhost/pause:1"
`, Scratch(t, "podman-networks")),
	} {
		must(t, os.WriteFile(filepath.Join(etc, name), []byte(text), 0o644))
	}
	must(t, unix.Mount(etc, "/etc/containers", "", unix.MS_BIND, ""))
	for _, image := range append(images, Pause(t)) {
		Podman(t, "load", "--input", image.Archive(t)).Exits(0)
	}
}

// Podman runs podman.
func Podman(t *testing.T, args ...string) Result {
	t.Helper()
	return Run(t, append([]string{"podman"}, args...)...)
}
