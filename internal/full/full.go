// Package full starts the full program from the core.
//
// The installed podinit is two static programs in one file. The core comes first, and is
// what the kernel executes. The full program, which is the core's code plus all that needs
// heavy libraries, follows it and is not mapped. When the file is executed with a marker in
// its environment, package loader maps the full program and jumps to it. So /proc/self/exe
// names both programs, nothing is ever copied, and a child is the core unless it is asked for more.
package full

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// The loader's C code and scripts/build.sh agree with these.
const (
	// marker is the environment variable that asks for the full program. Its value is
	// the descriptor that holds the state, or empty.
	marker = "_PODINIT_FULL"
	// The file ends with the magic and then the full program's offset, in decimal digits.
	trailerMagic = "podinit-full"
	offsetDigits = 20
)

const self = "/proc/self/exe"

// ErrCoreAlone says that this file does not carry the full program.
var ErrCoreAlone = errors.New("this file is the core alone; use the podinit file that comes beside podinit-core")

// entered is set once, by the full program's main.
var entered atomic.Bool

// Enter is the first call of the full program's main. It returns the state that the
// core gave to Exec, and keeps the marker from this process's children.
func Enter() (state []byte) {
	entered.Store(true)
	value := os.Getenv(marker)
	_ = os.Unsetenv(marker)
	fd, err := strconv.Atoi(value)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), "state")
	defer func() { _ = file.Close() }()
	// A read from memory does not fail.
	state, _ = io.ReadAll(file)
	return state
}

// Entered reports whether this is the full program.
func Entered() bool { return entered.Load() }

// Environ returns env with the marker that makes a child /proc/self/exe the full program.
// need says what the child is for, as the subject of the error's sentence.
func Environ(need string, env []string) ([]string, error) {
	if err := require(need); err != nil {
		return nil, err
	}
	return append(env[:len(env):len(env)], marker+"="), nil
}

// Exec replaces this process by the full program, with the same arguments, descriptors and pid.
// The full program starts from the beginning, so state carries what cannot be read twice.
// Exec returns only if it fails.
func Exec(need string, state []byte) error {
	if entered.Load() {
		return fmt.Errorf("%s is missing from the full program", need)
	}
	if err := require(need); err != nil {
		return err
	}
	value := ""
	if len(state) > 0 {
		file, err := inMemory(state)
		if err != nil {
			return fmt.Errorf("start the full program: %w", err)
		}
		defer func() { _ = file.Close() }()
		value = strconv.Itoa(int(file.Fd()))
	}
	err := unix.Exec(self, os.Args, append(os.Environ(), marker+"="+value))
	return fmt.Errorf("start the full program: %w", err)
}

// inMemory returns a file that holds data, is at its start, and stays open across an exec.
func inMemory(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("podinit-state", 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "state")
	if _, err := file.WriteAt(data, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// require fails if the full program cannot be started.
func require(need string) error {
	if entered.Load() {
		return nil
	}
	trailer, err := readTrailer()
	if err == nil && !strings.HasPrefix(trailer, trailerMagic) {
		err = ErrCoreAlone
	}
	if err != nil {
		return fmt.Errorf("%s needs the full podinit: %w", need, err)
	}
	return nil
}

func readTrailer() (string, error) {
	file, err := os.Open(self)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	trailer := make([]byte, len(trailerMagic)+offsetDigits)
	if _, err := file.Seek(-int64(len(trailer)), io.SeekEnd); err != nil {
		return "", err
	}
	_, err = io.ReadFull(file, trailer)
	return string(trailer), err
}
