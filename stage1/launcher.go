package stage1

import (
	"bufio"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/policy"
)

// A launcher is PID 1's end of the link to the process that started it.
type launcher struct {
	file   *os.File
	reader *bufio.Reader
}

func openLauncher() (*launcher, error) {
	fd, err := strconv.Atoi(os.Getenv(link.Variable))
	if err == nil {
		unix.CloseOnExec(fd)
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		return nil, fmt.Errorf("open the link to the launcher: %w", err)
	}
	file := os.NewFile(uintptr(fd), "launcher")
	return &launcher{file, bufio.NewReader(file)}, nil
}

func (l *launcher) readConfig() (*link.Config, error) {
	config, err := link.ReadConfig(l.reader)
	if err != nil {
		return nil, fmt.Errorf("read the pod from the launcher: %w", err)
	}
	for _, fd := range config.Descriptors() {
		unix.CloseOnExec(fd)
	}
	return config, nil
}

// relay passes on the launcher's signals, and closes gone at its end.
func (l *launcher) relay(signals chan<- policy.Signalled, gone chan<- struct{}) {
	defer close(gone)
	for {
		number, err := l.reader.ReadByte()
		if err != nil {
			return
		}
		signals <- policy.Signalled{Signal: int(number)}
	}
}

// tell sends a status, and reports whether the launcher was still there to get it.
func (l *launcher) tell(status link.InitStatus, detail string) bool {
	_, err := l.file.Write(append([]byte{byte(status)}, detail...))
	return err == nil
}
