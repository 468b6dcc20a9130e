package commands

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

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/manifest/container"
	"podinit/oci"
	"podinit/oci/verbs"
	"podinit/policy"
	"podinit/stage0"
	"podinit/stage0/pods"
)

// supervisionVariable names, in a supervised container's first process, the
// descriptor that holds a supervision. Those between 2 and it are the caller's.
const supervisionVariable = "_PODINIT_SUPERVISION"

// A supervision is what `create` tells the podinit that stands in for a
// container's process. Both are one binary, so it needs no version.
type supervision struct {
	container.Supervised
	Warnings manifest.Problems
	// Env is the process's. It is kept out of podinit's own, where the Go runtime would obey it.
	Env            []string
	TerminationLog string
	Records        pods.Limits
	// EverySignalStops is for CRI, which signals a container only to stop it, and
	// does not say beforehand with which signal.
	EverySignalStops bool
}

// standIn compiles the bundle's podinit/spec. It returns nil if there is nothing to supervise.
func standIn(id string, spec *specs.Spec, firstFD int) (*verbs.StandIn, error) {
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
		return nil, errors.New(
			"podinit/spec runs podinit inside the container, and so needs the static binary that `make build` writes",
		)
	}
	if err := checkRoom(spec, len(supervised.Pod.Apps)); err != nil {
		return nil, err
	}
	supervised.Pod.UnderEngine(engineTimeout(isUnderCRI(spec)))
	file, err := inMemoryFile(supervision{
		Supervised: *supervised, Warnings: warnings, Env: spec.Process.Env, Records: recordsWithin(spec),
		TerminationLog: terminationLogOf(spec, described.Name), EverySignalStops: isUnderCRI(spec),
	})
	if err != nil {
		return nil, fmt.Errorf("pass podinit/spec on: %w", err)
	}
	return &verbs.StandIn{
		Argv:  []string{"podinit", "pod", supervised.Pod.Name},
		Env:   []string{supervisionVariable + "=" + strconv.Itoa(firstFD), "GOMAXPROCS=1"},
		Files: []*os.File{file}, Scratch: stage0.PrivateScratch,
	}, nil
}

func inMemoryFile(s supervision) (*os.File, error) {
	fd, err := unix.MemfdCreate("podinit-spec", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "podinit-spec")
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

// asSupervisor is the other side of standIn.
func asSupervisor() (code int, taken bool) {
	fd, err := strconv.Atoi(os.Getenv(supervisionVariable))
	if err != nil {
		return 0, false
	}
	if code, err = supervise(fd); err != nil {
		_, _ = fmt.Fprintln(os.Stderr, "podinit:", err)
		return policy.CodeInternal, true
	}
	return code, true
}

func supervise(fd int) (code int, err error) {
	var s supervision
	file := os.NewFile(uintptr(fd), "podinit-spec")
	if err := errors.Join(json.NewDecoder(file).Decode(&s), file.Close()); err != nil {
		return 0, fmt.Errorf("read the pod from the runtime: %w", err)
	}
	// libcontainer can execute only a path, so it leaves the binary open as the next descriptor.
	if os.Args[0] == "/proc/self/fd/"+strconv.Itoa(fd+1) {
		_ = unix.Close(fd + 1)
	}
	_ = os.WriteFile("/proc/self/comm", []byte("podinit"), 0)
	takeEnvironment(s.Env)
	reserveThreads()
	opts := stage0.Options{
		LogFormat: "prefix", Records: s.Records,
		Warn: func(err error) { _, _ = fmt.Fprintln(os.Stderr, "podinit: warning:", err) },
	}
	for _, warning := range s.Warnings {
		opts.Warn(manifest.Problems{warning})
	}
	if unix.Access(s.TerminationLog, unix.W_OK) == nil {
		opts.TerminationLog = s.TerminationLog
	}
	console := link.Console{App: s.Own, Mode: link.Supervised}
	if s.EverySignalStops {
		console.Mode = link.SupervisedAnySignal
	}
	for preserved := 3; preserved < fd; preserved++ {
		console.Files = append(console.Files, preserved)
	}
	code, err = stage0.InProcess{FallbackRoots: stage0.FallbackRoots(os.Geteuid()), Console: console}.Run(s.Pod, opts)
	if err != nil {
		stage0.ReportFailure(s.Pod.Name, opts, err)
	}
	return code, err
}

// takeEnvironment has apps inherit the process's own, over what the runtime adds to any: HOME and LISTEN_*.
func takeEnvironment(own []string) {
	_, _ = os.Unsetenv(supervisionVariable), os.Unsetenv("GOMAXPROCS")
	for _, variable := range own {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
}
