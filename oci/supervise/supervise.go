// Package supervise lets podinit stand in for a container's process, and run it as one app of a pod.
//
// podinit-oci does so for a bundle with the annotation podinit/spec. At `create`, StandIn compiles the annotation
// on the host. In the container, podinit then starts as the first process, and Receive gives it the pod.
package supervise

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/full"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/manifest/container"
	"podinit/oci"
	"podinit/oci/verbs"
)

const (
	// variable names, in a supervised container's first process, the descriptor that
	// holds a Supervision. Those between 2 and it are the caller's, for the container's own command.
	variable = "_PODINIT_SUPERVISION"
	fileName = "podinit-spec"

	// Scratch is a directory in memory that a supervised container has to itself, for its pod's state.
	Scratch = "/dev/podinit"
	// DefaultTerminationLog is where the kubelet looks for a container's last words, unless the Pod says otherwise.
	DefaultTerminationLog = "/dev/termination-log"
)

// A Supervision is what `create` tells the podinit that stands in for a
// container's process. Both come from one file, so it needs no version.
type Supervision struct {
	Pod      *manifest.Pod
	Warnings manifest.Problems
	// Console gives the container's stdio and signals to the app that is the container's own command.
	Console link.Console
	// Env is the process's. It is kept out of podinit's own, where the Go runtime would obey it.
	Env            []string
	TerminationLog string
	// LogBytes, unless 0, bounds the logs that the pod stores.
	LogBytes int64
}

// StopTimeout is how long the kubelet, or else podman and Docker, allow a stop by default.
func StopTimeout(underKubelet bool) manifest.Seconds {
	if underKubelet {
		return 30
	}
	return 10
}

// StandIn compiles a bundle's podinit/spec, in the bundle's directory. It returns nil if there is nothing to supervise.
func StandIn(id string, spec *specs.Spec, firstFD int) (*verbs.StandIn, error) {
	annotation, annotated := spec.Annotations[manifest.SpecAnnotation]
	if !annotated || isSandbox(spec) || spec.Process == nil || len(spec.Process.Args) == 0 {
		return nil, nil
	}
	described, err := describeContainer(id, spec)
	if err != nil {
		return nil, err
	}
	described.Annotation = annotation
	supervised, warnings, err := container.Load(described)
	if supervised == nil {
		return nil, err
	}
	if oci.NeedsSharedLibraries() {
		return nil, errors.New("podinit/spec runs podinit inside the container, " +
			"and so needs the static binary that `make build` writes")
	}
	pod := supervised.Pod
	if err := checkLimits(spec, len(pod.Apps)); err != nil {
		return nil, err
	}
	env := []string{variable + "=" + strconv.Itoa(firstFD), "GOMAXPROCS=1"}
	if need := link.NeedsFull(pod, oci.Fast); need != "" {
		if env, err = full.Environ(need, env); err != nil {
			return nil, err
		}
	}
	pod.UnderEngine(StopTimeout(isUnderCRI(spec)))
	console := link.Console{App: supervised.Own, Mode: link.Supervised}
	if isUnderCRI(spec) {
		// CRI signals a container only to stop it, and does not say beforehand with which signal.
		console.Mode = link.SupervisedAnySignal
	}
	file, err := inMemoryFile(&Supervision{
		Pod:            pod,
		Warnings:       warnings,
		Console:        console,
		Env:            spec.Process.Env,
		TerminationLog: terminationLogOf(spec, described.Name),
		LogBytes:       logBytesWithin(spec),
	})
	if err != nil {
		return nil, fmt.Errorf("pass podinit/spec on: %w", err)
	}
	return &verbs.StandIn{
		Argv:    []string{"podinit", "pod", pod.Name},
		Env:     env,
		Files:   []*os.File{file},
		Scratch: Scratch,
	}, nil
}

func inMemoryFile(s *Supervision) (*os.File, error) {
	fd, err := unix.MemfdCreate(fileName, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), fileName)
	err = json.NewEncoder(file).Encode(s)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// IsStandIn reports whether this process is the one that StandIn described.
func IsStandIn() bool {
	_, err := strconv.Atoi(os.Getenv(variable))
	return err == nil
}

// Receive returns what StandIn passed on, and gives this process podinit's name and the container's environment.
func Receive() (*Supervision, error) {
	fd, _ := strconv.Atoi(os.Getenv(variable))
	file := os.NewFile(uintptr(fd), fileName)
	var s Supervision
	if err := errors.Join(json.NewDecoder(file).Decode(&s), file.Close()); err != nil {
		return nil, fmt.Errorf("read the pod from the runtime: %w", err)
	}
	// libcontainer can execute only a path, so it leaves the binary open as the next descriptor.
	if os.Args[0] == "/proc/self/fd/"+strconv.Itoa(fd+1) {
		_ = unix.Close(fd + 1)
	}
	for preserved := unix.Stderr + 1; preserved < fd; preserved++ {
		s.Console.Files = append(s.Console.Files, preserved)
	}
	_ = os.WriteFile("/proc/self/comm", []byte("podinit"), 0)
	takeEnvironment(s.Env)
	return &s, nil
}

// takeEnvironment has apps inherit the process's own variables, over those that the runtime adds: HOME and LISTEN_*.
func takeEnvironment(own []string) {
	_ = os.Unsetenv(variable)
	_ = os.Unsetenv("GOMAXPROCS")
	for _, pair := range own {
		name, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(name, value)
	}
}
