package unisolated

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"podinit/internal/api"
	"podinit/internal/remove"
	"podinit/manifest"
)

// messageVariable names, in an app's environment, the file for its termination message.
const messageVariable = "PODINIT_TERMINATION_LOG"

// messageDir chooses where the termination files go. That is the pod's own directory, unless
// another user must reach them. None can list them then, and an app learns only
// its own file's name.
func messageDir(spec *manifest.Pod, podDir string) (dir string, cleanUp func()) {
	namesUser := func(a *manifest.App) bool {
		uid := a.SecurityContext.RunAsUser
		return uid == nil && a.SecurityContext.User != "" || uid != nil && int(*uid) != os.Geteuid()
	}
	if podDir != "" && !slices.ContainsFunc(spec.Apps, namesUser) {
		return podDir, func() {}
	}
	for _, parent := range []string{"/dev/shm", os.TempDir(), "/run", "/dev"} {
		if dir, err := os.MkdirTemp(parent, "podinit-messages-"); err == nil {
			_ = os.Chmod(dir, 0o711)
			return dir, func() { _ = remove.Tree(dir) }
		}
	}
	return podDir, func() {}
}

// A messageFile is an app's termination file. It is read through the descriptor that made it,
// so nothing that an app puts in its place can redirect that.
type messageFile struct {
	name string
	file *os.File
}

// newMessageFile makes a file in dir. It falls back on /dev/null, so that an app's write still succeeds.
func newMessageFile(dir string) *messageFile {
	if dir != "" {
		name := filepath.Join(dir, fmt.Sprintf("message-%016x%016x", rand.Uint64(), rand.Uint64()))
		if file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_ = file.Chmod(0o666)
			return &messageFile{name, file}
		}
	}
	return &messageFile{name: os.DevNull}
}

// ClearMessage empties the termination file, for a new run.
func (a *App) ClearMessage() { _ = a.message.file.Truncate(0) }

// Message returns the end of the termination file.
func (a *App) Message() string {
	info, err := a.message.file.Stat()
	if err != nil {
		return ""
	}
	text := make([]byte, min(info.Size(), api.MaxTerminationMessage))
	n, _ := a.message.file.ReadAt(text, info.Size()-int64(len(text)))
	return string(text[:n])
}
