package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const stampImage, largeImage = "localhost/stamp:1", "localhost/large:1"

func (l *lab) podman(args ...string) *exec.Cmd {
	cmd := exec.Command("podman", append([]string{
		"--root",
		l.path("podman"),
		"--runroot",
		"/run/bench-podman",
		"--storage-driver",
		"overlay",
		"--runtime",
		peer("crun"),
	}, args...)...)
	cmd.Env = append(os.Environ(), "CONTAINERS_CONF="+l.path("containers.conf"))
	return cmd
}

func (l *lab) prepareImages() {
	l.write("containers.conf", `[containers]
log_driver = "k8s-file"
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
infra_image = "`+stampImage+`"
`)
	archive := l.writeArchive(stampImage, func(layer *tar.Writer) { must(layer.AddFS(os.DirFS(l.path("rootfs")))) })
	l.runPeer(l.podman("load", "-q", "-i", archive))
	run(exec.Command(l.podinit, "--root", l.path("podinit"), "image", "import", archive))
}

// writeArchive writes an image of one layer, as `docker save` would.
func (l *lab) writeArchive(name string, fill func(layer *tar.Writer)) string {
	layerFile, err := os.CreateTemp(l.dir, "layer")
	must(err)
	digest := sha256.New()
	layer := tar.NewWriter(io.MultiWriter(layerFile, digest))
	fill(layer)
	must(layer.Close())
	size, err := layerFile.Seek(0, io.SeekCurrent)
	must(err)

	file, err := os.Create(l.archivePath(name))
	must(err)
	archive := tar.NewWriter(file)
	addFile(archive, "layer.tar", size, io.NewSectionReader(layerFile, 0, size))
	for entry, text := range map[string]string{
		"manifest.json": fmt.Sprintf(`[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, name),
		"config.json": fmt.Sprintf(`{"architecture": %q, "os": "linux", "config": {"Entrypoint": ["/stamp", "hold"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, digest.Sum(nil)),
	} {
		addFile(archive, entry, int64(len(text)), strings.NewReader(text))
	}
	must(archive.Close(), file.Close(), layerFile.Close(), os.Remove(layerFile.Name()))
	return file.Name()
}

func (l *lab) archivePath(image string) string {
	return l.path(strings.NewReplacer("/", "-", ":", "-").Replace(image) + ".tar")
}

func addFile(archive *tar.Writer, name string, size int64, content io.Reader) {
	must(archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}))
	_, err := io.CopyN(archive, content, size)
	must(err)
}

// writeLargeImage has 5,000 small files and 16 large ones, as a language's image might.
func (l *lab) writeLargeImage() {
	l.writeArchive(largeImage, func(layer *tar.Writer) {
		noise := rand.NewChaCha8([32]byte{})
		for i := range 5000 {
			addFile(layer, fmt.Sprintf("lib/%d/%d", i/50, i), 8000, noise)
		}
		for i := range 16 {
			addFile(layer, fmt.Sprintf("bin/%d", i), 10_000_000, noise)
		}
	})
}

func (l *lab) kubernetesPod(containers int) string {
	var text bytes.Buffer
	fmt.Fprintf(
		&text,
		"apiVersion: v1\nkind: Pod\nmetadata: {name: bench}\n"+
			"spec:\n  volumes: [{name: out, hostPath: {path: %s}}]\n  containers:\n",
		l.path("out"),
	)
	for i := range containers {
		fmt.Fprintf(
			&text,
			"  - {name: a%d, image: %q, imagePullPolicy: Never, "+
				"volumeMounts: [{name: out, mountPath: /out}], resources: {limits: {memory: %q, cpu: %dm}}}\n",
			i,
			stampImage,
			fmt.Sprint(memoryLimit),
			milliCPU,
		)
	}
	return l.write("kube.yaml", text.String())
}

func (l *lab) kubePlay(containers int) time.Duration {
	l.loadImages()
	cmd := l.podman("kube", "play", "-q", "--network", "none", l.kubernetesPod(containers))
	began := now()
	l.runPeer(cmd)
	took := l.await("start", containers) - began
	l.runPeer(l.podman("pod", "rm", "--force", "--time", "0", "bench"))
	return took
}

// timeImport starts with nothing waiting to be written to the disk.
func (l *lab) timeImport(work func(archive string)) time.Duration {
	l.loadImages()
	l.makeLargeImage()
	unix.Sync()
	began := now()
	work(l.archivePath(largeImage))
	return now() - began
}

func (l *lab) importImage() time.Duration {
	defer run(exec.Command(l.podinit, "--root", l.path("podinit"), "image", "rm", largeImage))
	return l.timeImport(func(archive string) {
		cmd := exec.Command(l.podinit, "--root", l.path("podinit"), "image", "import", archive)
		run(cmd)
		usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
		l.importPeakKB = max(l.importPeakKB, usage.Maxrss)
	})
}

func (l *lab) podmanLoad() time.Duration {
	defer l.runPeer(l.podman("rmi", largeImage))
	return l.timeImport(func(archive string) { l.runPeer(l.podman("load", "-q", "-i", archive)) })
}
