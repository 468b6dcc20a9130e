package shim

import (
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/record"
)

// defaultGrace is a Pod's grace period unless it states another.
const defaultGrace = 30 * time.Second

// graceOf returns the time that the kubelet allows a container's stop.
func graceOf(spec *specs.Spec) time.Duration {
	seconds, err := strconv.ParseUint(spec.Annotations[graceAnnotation], 10, 31)
	if err != nil {
		return defaultGrace
	}
	return time.Duration(seconds) * time.Second
}

// A terminationLog is the node's path of a container's termination message. It is empty if there is none.
// The container sees the file as a mount, so it can change the text but cannot replace the file.
type terminationLog string

// terminationLogOf finds the file by where the kubelet keeps it: pods/UID/containers/NAME/ID.
func terminationLogOf(spec *specs.Spec, name string) terminationLog {
	for _, mount := range spec.Mounts {
		source := path.Clean(mount.Source)
		if name != "" && strings.HasSuffix(path.Dir(source), "/containers/"+name) &&
			path.Base(path.Join(source, "../../../..")) == "pods" {
			return terminationLog(mount.Source)
		}
	}
	return ""
}

func (l terminationLog) open(flags int) (*os.File, error) {
	return os.OpenFile(string(l), flags|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

// read returns as much of the file's end as the kubelet would.
func (l terminationLog) read() string {
	file, err := l.open(os.O_RDONLY)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	_, _ = file.Seek(-api.MaxTerminationMessage, io.SeekEnd)
	text, _ := io.ReadAll(io.LimitReader(file, api.MaxTerminationMessage))
	return string(text)
}

// empty keeps one run's message from passing for the next one's.
func (l terminationLog) empty() {
	if info, err := os.Lstat(string(l)); err == nil && info.Size() > 0 {
		_ = l.write("")
	}
}

func (l terminationLog) write(text string) error {
	if l == "" {
		return nil
	}
	file, err := l.open(os.O_WRONLY | os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.Write(record.TerminationMessage(text))
	return errors.Join(err, file.Close())
}
