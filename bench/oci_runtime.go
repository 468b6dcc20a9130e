package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

func runtimeContests(l *lab) []contest {
	programs := []string{l.podinit + "-oci", peer("crun"), peer("runc")}
	all := func(target float64, once func(program string) time.Duration) (entrants []entrant) {
		for _, program := range programs {
			entrants = append(
				entrants,
				entrant{filepath.Base(program), func() time.Duration { return once(program) }, 0},
			)
		}
		entrants[1].target = target
		return entrants
	}
	prepare := sync.OnceFunc(l.copyPodmansBundle)
	life := func(bundle string) func(string) time.Duration {
		return func(program string) time.Duration {
			prepare()
			return l.runtime(program, true).life(l.path(bundle))
		}
	}
	// It does all in one call, and also makes a layer and a second level of cgroups.
	floor := entrant{floorName, func() time.Duration { return l.floorJob(1, 1) }, 0}
	return []contest{
		{ociWork, append(all(1.6, life(podmansBundle)), floor), 1},
		{"OCI, no seccomp", all(0, life(bareBundle)), 2},
		{"OCI under podman run --rm", all(0, l.podmanRun), 3},
	}
}

const ociWork = "OCI create, start, delete"

const podmansBundle, bareBundle = "bundles/podman", "bundles/podman-bare"

func (l *lab) podmanArgs(verb string, flags ...string) []string {
	return append(
		append(
			[]string{
				verb,
				"--pull",
				"never",
				"--network",
				"none",
				"-v",
				l.path("out") + ":/out",
				"--entrypoint",
				"/stamp",
			},
			flags...),
		stampImage,
		"once",
	)
}

// copyPodmansBundle has podman make a container and never start it, so that the files of its bundle stay.
func (l *lab) copyPodmansBundle() {
	l.loadImages()
	l.runPeer(l.podman(l.podmanArgs("create", "--name", "model", "--cidfile", l.path("model"))...))
	l.runPeer(l.podman("init", "model"))
	id, err := os.ReadFile(l.path("model"))
	must(err)
	text, err := os.ReadFile(l.path("podman/overlay-containers/" + string(id) + "/userdata/config.json"))
	spec := &specs.Spec{}
	must(err, json.Unmarshal(text, spec))
	spec.Linux.CgroupsPath += "-copy"
	for _, bundle := range []string{podmansBundle, bareBundle} {
		text, err := json.Marshal(spec)
		must(err)
		l.write(bundle+"/config.json", string(text))
		spec.Linux.Seccomp = nil
	}
}

// life makes podman's three calls, and like podman awaits the process's end before the last.
func (r *ociRuntime) life(bundle string) time.Duration {
	defer r.forget()
	call := func(args ...string) {
		r.runPeer(exec.Command(r.program, append([]string{"--root", "/run/bench-life"}, args...)...))
	}
	began := now()
	call("create", "--bundle", bundle, "--pid-file", r.path("pid"), "life")
	text, readErr := os.ReadFile(r.path("pid"))
	pid, parseErr := strconv.Atoi(string(text))
	process, err := unix.PidfdOpen(pid, 0)
	must(readErr, parseErr, err)
	call("start", "life")
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1)
	}
	call("delete", "--force", "life")
	took := now() - began
	r.await("start", 1)
	must(err, unix.Close(process), os.Remove(r.path("pid")))
	return took
}

func (l *lab) podmanRun(program string) time.Duration {
	l.loadImages()
	defer l.forget()
	cmd := l.podman(append([]string{"--runtime", program}, l.podmanArgs("run", "--rm")...)...)
	began := now()
	l.runPeer(cmd)
	took := now() - began
	l.await("start", 1)
	return took
}
