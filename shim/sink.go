package shim

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"podinit/reaper"
)

// readerTimeout bounds the wait for containerd to open its end of a FIFO, or for a logging program to be ready.
const readerTimeout = 10 * time.Second

// A sink is where one output stream goes: a FIFO of containerd's, a file, or a logging program. A nil one discards.
type sink struct {
	file   *os.File
	isFIFO bool

	// mu keeps the order of what two goroutines copy.
	mu sync.Mutex
	// midLine: the last byte written was not a newline.
	midLine bool
}

// openSinks opens those of stdout and stderr. The caller closes them, even after an error.
func openSinks(paths stdioPaths, namespace, id string) (sinks [2]*sink, err error) {
	if uri, err := url.Parse(paths.stdout); err == nil && uri.Scheme == "binary" {
		return startLogger(uri, namespace, id)
	}
	for i, path := range []string{paths.stdout, paths.stderr} {
		if path == "" || i == 1 && paths.terminal {
			continue
		}
		if sinks[i], err = openSink(path); err != nil {
			return sinks, fmt.Errorf("open the output: %w", err)
		}
	}
	return sinks, nil
}

func openSink(path string) (*sink, error) {
	uri, err := url.Parse(path)
	switch {
	case err != nil || uri.Scheme == "":
		return openFIFO(path)
	case uri.Scheme == "fifo":
		return openFIFO(uri.Path)
	case uri.Scheme != "file":
		return nil, fmt.Errorf("%s: the scheme is not fifo, file or binary", path)
	}
	if err := os.MkdirAll(filepath.Dir(uri.Path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(uri.Path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	return &sink{file: file}, nil
}

// openFIFO opens for reading too, so that what is written waits there while containerd is down. It first
// waits for the client's end, which would never open if a brief process had come and gone before it.
func openFIFO(path string) (*sink, error) {
	deadline := time.Now().Add(readerTimeout)
	writer, err := unix.Open(path, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	for delay := 100 * time.Microsecond; errors.Is(err, unix.ENXIO) && time.Now().Before(deadline); delay *= 2 {
		time.Sleep(delay)
		writer, err = unix.Open(path, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	}
	if err == nil {
		defer func() { _ = unix.Close(writer) }()
	}
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return &sink{file: file, isFIFO: true}, nil
}

// startLogger starts a logging program, as nerdctl asks. It reads descriptors 3 and 4, and closes 5 when it is ready.
func startLogger(uri *url.URL, namespace, id string) (sinks [2]*sink, err error) {
	argv := []string{uri.Path}
	for key, values := range uri.Query() {
		argv = append(argv, key, values[0])
	}
	var read, write [3]*os.File
	for i := range read {
		if read[i], write[i], err = os.Pipe(); err != nil {
			return sinks, err
		}
		defer func() { _ = read[i].Close() }()
		if i < len(sinks) {
			sinks[i] = &sink{file: write[i]}
		}
	}
	pid, err := syscall.ForkExec(uri.Path, argv, &syscall.ProcAttr{
		Env:   []string{"CONTAINER_ID=" + id, "CONTAINER_NAMESPACE=" + namespace},
		Files: []uintptr{0, 1, 1, read[0].Fd(), read[1].Fd(), write[2].Fd()},
	})
	_ = write[2].Close()
	if err == nil {
		_, err = reaper.Watch(pid, false)
	}
	if err != nil {
		return sinks, fmt.Errorf("start the logging program %s: %w", uri.Path, err)
	}
	_ = read[2].SetReadDeadline(time.Now().Add(readerTimeout))
	if _, err := read[2].Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		return sinks, fmt.Errorf("the logging program %s did not become ready", uri.Path)
	}
	return sinks, nil
}

// copyOnce makes one read, shows it to seen, and writes it. It blocks while the reader has stalled.
func (s *sink) copyOnce(fd int, buffer []byte, seen func([]byte)) (data []byte, err error) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	count, err := unix.Read(fd, buffer)
	if count <= 0 {
		return nil, err
	}
	data = buffer[:count]
	seen(data)
	if s != nil {
		_, _ = s.file.Write(data)
		s.midLine = data[count-1] != '\n'
	}
	return data, nil
}

// writeLine writes on a line of its own.
func (s *sink) writeLine(line string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.midLine {
		line, s.midLine = "\n"+line, false
	}
	_, _ = s.file.WriteString(line)
}

// awaitRead waits until a FIFO is empty, or until abandoned is closed. Its last lines would be lost with it if
// containerd were down. The kernel tells nobody when a pipe is empty, so this looks at growing intervals.
func (s *sink) awaitRead(abandoned <-chan struct{}) {
	for delay := 100 * time.Microsecond; s != nil && s.isFIFO && s.unread() > 0; delay = min(2*delay, time.Second) {
		select {
		case <-abandoned:
			return
		case <-time.After(delay):
		}
	}
}

func (s *sink) unread() (bytes uint32) {
	control(s.file, func(fd int) { bytes, _ = unix.IoctlGetUint32(fd, unix.TIOCINQ) })
	return bytes
}

func (s *sink) close() {
	if s != nil {
		_ = s.file.Close()
	}
}
