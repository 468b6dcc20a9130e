package full

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A file may carry further programs after the full one, for work whose libraries would slow the full program's boot.
// Each has an entry before the trailer, of the same form: its name, padded with spaces, and then its offset.

// programMarker is the environment variable that asks the loader for a further program, by its name.
const programMarker = "_PODINIT_PROGRAM"

// Command returns a command that runs a further program. If this file carries none, as when `go install` made it,
// that is podinit-NAME in the same directory.
func Command(name string, args ...string) (*exec.Cmd, error) {
	trailer, err := readTrailer()
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(trailer, trailerMagic) {
		cmd := exec.Command(self, args...)
		cmd.Args[0], cmd.Env = "podinit-"+name, append(os.Environ(), programMarker+"="+name)
		return cmd, nil
	}
	own, err := os.Executable()
	if err != nil {
		return nil, err
	}
	beside := filepath.Join(filepath.Dir(own), "podinit-"+name)
	if _, err := os.Stat(beside); err != nil {
		return nil, fmt.Errorf("this podinit lacks its %s program; use one that `make build` made: %w", name, err)
	}
	return exec.Command(beside, args...), nil
}
