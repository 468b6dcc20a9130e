package task

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
)

// Command is a process to start under an app's confinement.
type Command struct {
	Argv []string
	// Env is set over the app's.
	Env []string
	// Dir, unless empty, is an absolute path that replaces the app's working directory.
	Dir string
	// User, unless empty, is the USER or USER:GROUP that replaces the app's.
	User string
	// Stdin may be nil. With a Terminal, all three are unused.
	Stdin, Stdout, Stderr *os.File
	Terminal              *Terminal
	// Log are the app's own stdout and stderr, for its init. Only the first process of a run needs them.
	Log [2]*os.File
	// Sockets are passed on by systemd's LISTEN_FDS protocol. Each descriptor
	// must be at least 3 plus their number.
	Sockets []*os.File
	// Sweep has what it leaves in its process group killed when it ends. That is up to Adopt.
	Sweep bool
	// Adopt calls fork and takes on the child, which it must reap even if the
	// start then fails.
	Adopt func(fork func() (pid int, err error)) error
}

// Environment adds Env, and what tells a process of its Sockets but for LISTEN_PID.
func Environment(cmd Command, env []string) []string {
	if len(cmd.Env) > 0 {
		env = WithDefaults(cmd.Env, slices.Clone(env)...)
	}
	if len(cmd.Sockets) == 0 {
		return env
	}
	names := make([]string, len(cmd.Sockets))
	for i, socket := range cmd.Sockets {
		names[i] = socket.Name()
	}
	isPid := func(variable string) bool { return strings.HasPrefix(variable, "LISTEN_PID=") }
	env = slices.DeleteFunc(slices.Clone(env), isPid)
	announced := []string{"LISTEN_FDS=" + strconv.Itoa(len(names)), "LISTEN_FDNAMES=" + strings.Join(names, ":")}
	return WithDefaults(announced, env...)
}

// A CommandError means that all was in place but the command could not be run.
type CommandError struct {
	// Code is 127 if it was not found and 126 otherwise, as in a shell.
	Code    int
	Message string
}

func (e *CommandError) Error() string { return e.Message }

// Candidates are the paths that a command's name may stand for.
func Candidates(name string, env []string) (paths []string) {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	for dir := range strings.SplitSeq(searchPath(env), ":") {
		paths = append(paths, path.Join(dir, name))
	}
	return paths
}

// ExplainExec says why execve failed, in words that point to the fix.
func ExplainExec(root mount.Handle, name string, env []string, dir string, errno unix.Errno) *CommandError {
	switch errno {
	case unix.ENOENT:
	case unix.ENOEXEC:
		return &CommandError{126, name + ": not a program for this machine; a script needs a #! line"}
	default:
		return &CommandError{126, name + ": " + errno.Error()}
	}
	for _, candidate := range Candidates(name, env) {
		if !path.IsAbs(candidate) {
			candidate = dir + "/" + candidate
		}
		if file, err := root.Resolve(candidate); err == nil {
			file.Close()
			return &CommandError{127, candidate + " exists, but its #! interpreter or dynamic loader does not"}
		}
	}
	if strings.Contains(name, "/") {
		return &CommandError{127, name + ": no such file"}
	}
	hint := ""
	if strings.Contains(name, " ") {
		hint = "; write each word of a command as its own item"
	}
	return &CommandError{127, fmt.Sprintf("%q is not in PATH (%s)%s", name, searchPath(env), hint)}
}
