package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/vm/internal/retry"

	"podinit/internal/record"
	"podinit/internal/report"
	"podinit/manifest"
	"podinit/policy"
)

// end is the second stage. It runs once every other process is gone, delivers the result and unmounts the disks.
func end(boot unix.WaitStatus) {
	// This leads to what the boot stage has mounted on top of PID 1's root.
	_ = unix.Chroot("/..")
	_ = unix.Chdir("/")
	n := loadNotes()
	if !n.Done {
		n.Code, n.Failure = policy.CodeInternal, "the machine's init "+describeCrash(boot)
		report.Stderr().Log(report.Error, n.Failure)
	}
	announceExitCode(n.Code)
	if n.Result != "" {
		if err := deliver(n.Result, resultOf(n), n.Wait); err != nil {
			report.Stderr().Error(fmt.Errorf("the result was not written to %s: %w", n.Result, err))
			if n.Code == 0 {
				announceExitCode(policy.CodeInternal)
			}
		}
	}
	unix.Sync()
	unmountDisks()
}

func describeCrash(status unix.WaitStatus) string {
	switch {
	case status.Signaled():
		return "was killed by " + string(manifest.SignalOf(int(status.Signal())))
	case status.Exited():
		return fmt.Sprintf("crashed with exit code %d", status.ExitStatus())
	default:
		return "could not be started"
	}
}

// resultOf returns the pod's own result, or else one that says why it has none.
func resultOf(n notes) []byte {
	if n.Failure == "" {
		text, err := os.ReadFile(podResultFile)
		if err == nil {
			return text
		}
		n.Failure = err.Error()
	}
	reason := "InternalError"
	if n.Stopped {
		reason = policy.ReasonStopped
	}
	status, _ := record.Failure("", reason, errors.New(n.Failure), time.Now())
	return status.Encode()
}

// findOutput returns the path of a file, a device, or a virtio port given by its name.
func findOutput(ctx context.Context, name string) (path string, err error) {
	switch {
	case !filepath.IsAbs(name):
		err = retry.Until(ctx, func() (err error) {
			path, err = findPort(name)
			return err
		})
		return path, err
	case strings.HasPrefix(name, "/dev/"):
		return name, retry.Until(ctx, func() error { return unix.Access(name, unix.W_OK) })
	}
	if err := unix.Access(filepath.Dir(name), unix.W_OK); err != nil {
		return "", fmt.Errorf("its folder: %w", err)
	}
	return name, nil
}

func findPort(name string) (string, error) {
	labels, _ := filepath.Glob("/sys/class/virtio-ports/*/name")
	for _, label := range labels {
		if text, _ := os.ReadFile(label); strings.TrimSpace(string(text)) == name {
			return "/dev/" + filepath.Base(filepath.Dir(label)), nil
		}
	}
	return "", errors.New("no virtio port has that name, or virtio_console is not loaded")
}

// deliver writes the result to a file, a device or a port, unless nothing takes it in time.
func deliver(name string, result []byte, timeout time.Duration) error {
	// The boot stage has done the waiting, unless it failed before that.
	ctx, cancel := context.WithTimeout(context.Background(), min(timeout, 2*time.Second))
	defer cancel()
	path, err := findOutput(ctx, name)
	if err != nil {
		return err
	}
	written := make(chan error, 1)
	go func() { written <- writeOutput(path, result) }()
	select {
	case err := <-written:
		return err
	case <-time.After(timeout):
		return fmt.Errorf("nothing took it within %v", timeout)
	}
}

// writeOutput writes the text as it is, even to a serial port.
func writeOutput(path string, text []byte) error {
	// Truncating the file first would give up the room that clearResult took.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|unix.O_NOCTTY, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	fd := int(file.Fd())
	if cooked, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
		raw := *cooked
		raw.Oflag &^= unix.OPOST
		_ = unix.IoctlSetTermios(fd, unix.TCSETS, &raw)
		// This form waits until the port has sent everything.
		defer func() {
			for errors.Is(unix.IoctlSetTermios(fd, unix.TCSETSW, cooked), unix.EINTR) {
			}
		}()
	}
	_, err = file.Write(text)
	// This fails for a device, which has no rest to cut off.
	_ = file.Truncate(int64(len(text)))
	return err
}
