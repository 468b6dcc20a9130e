package commands

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/manifest"
)

// isEntrypoint reports whether podinit is a container's command: its PID 1, or the
// command of the init that an engine's --init puts first.
func isEntrypoint() bool {
	if os.Getpid() == 1 {
		return true
	}
	if os.Getppid() != 1 {
		return false
	}
	// An orphan has the same parent, but is not on its command line.
	initWords, _ := os.ReadFile("/proc/1/cmdline")
	return strings.HasSuffix(string(initWords), "\x00"+strings.Join(os.Args, "\x00")+"\x00")
}

// inKubernetes reports whether a kubelet has started podinit's container.
func inKubernetes() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") != "" }

// engineTimeout is how long the kubelet, or else podman and Docker, allow a stop by default.
func engineTimeout(kubelet bool) manifest.Seconds {
	if kubelet {
		return 30
	}
	return 10
}

// needsIsolation reports whether an entrypoint's run asks for anything that plain
// processes cannot have. It prints nothing: the run itself reports any error.
func needsIsolation(c *cli.Context) bool {
	if CheckUnisolatedFlags(c) != nil {
		return true
	}
	// Isolation executes an ordinary user's podinit again, which would find a pipe empty.
	if os.Geteuid() != 0 && slices.ContainsFunc(append(c.Args().Slice(), c.String("config")), isPipe) {
		return true
	}
	config, err := loadConfig(c)
	if err != nil || config.CheckUnisolated() != nil {
		return true
	}
	sources, err := readSources(c)
	if err != nil {
		return false
	}
	pod, err := loadSources(c, sources, false, func(manifest.Problems) {})
	if err != nil {
		return false
	}
	images, err := ownRootImages(c)
	needed := err != nil || pod.Workload() != nil || pod.WithoutIsolation(*images) != nil
	if at := slices.Index(c.Args().Slice(), "-"); needed && at >= 0 && os.Geteuid() != 0 {
		refillStdin(sources[at].Text)
	}
	return needed
}

func isPipe(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// refillStdin puts a manifest back, for the podinit that is executed again to enter a user namespace.
func refillStdin(text []byte) {
	fd, err := unix.MemfdCreate("manifest", unix.MFD_CLOEXEC)
	if err != nil {
		return
	}
	file := os.NewFile(uintptr(fd), "manifest")
	defer func() { _ = file.Close() }()
	if _, err := file.WriteAt(text, 0); err == nil {
		_ = unix.Dup3(fd, unix.Stdin, 0)
	}
}
