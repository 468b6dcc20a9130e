package boot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"podinit/internal/atomicfile"
	"podinit/internal/checksum"
	"podinit/internal/full"
)

const (
	// SandboxAnnotation gives the id of the sandbox that a container belongs to.
	SandboxAnnotation = "io.kubernetes.cri.sandbox-id"

	defaultSocketDir = "/run/containerd/s"
	// addressFile is where containerd 1.6 looks for the socket when it restarts.
	addressFile = "address"
	// logFIFO leads to containerd's own log.
	logFIFO = "log"

	serveAction = "serve"
	listenerFD  = 3
)

// start finds or launches the server of the bundle in the working directory, and prints its address.
// containerd reads stderr as part of that answer, so nothing else may be printed.
func start(call Call) error {
	input, err := io.ReadAll(io.LimitReader(os.Stdin, 1<<20))
	if err != nil {
		return err
	}
	params, isBootstrap := parseBootstrap(input, call)
	if isBootstrap {
		call.ID, call.Namespace = params.id, params.namespace
		call.Address, call.Events = cmp.Or(params.address, call.Address), cmp.Or(params.events, call.Events)
	}
	group, err := groupOf(call.ID)
	if err != nil {
		return err
	}
	sum := checksum.Of(strings.Join([]string{RuntimeType, call.Address, call.Namespace, group}, "\x00"))
	call.Socket = filepath.Join(cmp.Or(params.socketDir, defaultSocketDir), sum)
	address := "unix://" + call.Socket
	// This comes first, so that a delete can find the socket.
	if err := atomicfile.Write(addressFile, []byte(address), 0o644, atomicfile.Unsynced); err != nil {
		return err
	}
	if !answers(call.Socket) {
		if err := launch(call); err != nil {
			return fmt.Errorf("start the shim's server: %w", err)
		}
	}
	answer := []byte(address)
	if isBootstrap {
		answer = bootstrapResult(address)
	}
	_, err = os.Stdout.Write(answer)
	return err
}

// groupOf returns what the containers of one server share: their sandbox's id, or else the container's own.
func groupOf(id string) (string, error) {
	text, err := os.ReadFile("config.json")
	if err != nil {
		return "", err
	}
	var config struct{ Annotations map[string]string }
	if err := json.Unmarshal(text, &config); err != nil {
		return "", fmt.Errorf("config.json: %w", err)
	}
	return cmp.Or(config.Annotations[SandboxAnnotation], id), nil
}

// answers reports whether a server listens on the socket.
func answers(socket string) bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	err = unix.Connect(fd, &unix.SockaddrUnix{Name: socket})
	return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ECONNREFUSED) && !errors.Is(err, unix.EINVAL)
}

// launch starts a server on a new socket, which takes connections from now on.
func launch(call Call) error {
	listener, err := listen(call.Socket)
	if err != nil {
		return err
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// As a reader too, and without blocking, it can be written while containerd is down.
	log, err := unix.Open(logFIFO, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		log = null
	}
	env, err := full.Environ("containerd's shim", serverEnviron(call))
	if err != nil {
		return err
	}
	argv := []string{os.Args[0], "-namespace", call.Namespace, "-id", call.ID, "-socket", call.Socket}
	if call.Debug {
		argv = append(argv, "-debug")
	}
	_, err = syscall.ForkExec("/proc/self/exe", append(argv, serveAction), &syscall.ProcAttr{
		Dir:   "/",
		Env:   env,
		Files: []uintptr{uintptr(null), uintptr(null), uintptr(log), listenerFD: uintptr(listener)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	return err
}

func serverEnviron(call Call) []string {
	// More would only cost memory.
	_ = os.Setenv("GOMAXPROCS", "2")
	_ = os.Setenv("TTRPC_ADDRESS", call.Events)
	return os.Environ()
}

// listen replaces what a dead server has left.
func listen(socket string) (fd int, err error) {
	if err := os.MkdirAll(filepath.Dir(socket), 0o700); err != nil {
		return -1, err
	}
	fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	_ = unix.Unlink(socket)
	// The file takes the socket's mode.
	err = errors.Join(unix.Fchmod(fd, 0o600), unix.Bind(fd, &unix.SockaddrUnix{Name: socket}))
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return -1, fmt.Errorf("listen on %s: %w", socket, err)
	}
	return fd, nil
}
