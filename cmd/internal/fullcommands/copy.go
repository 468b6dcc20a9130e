package fullcommands

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"podinit/cmd/internal/commands"
	"podinit/internal/filetree"
	"podinit/internal/filetree/tarfile"
	"podinit/stage0/pods"
)

// Copy copies files between the host and an app. The app's side is PID 1's work.
func (Commands) Copy(s *commands.Session, r *commands.CopyRequest) error {
	if os.Getenv(treeVariable) != "" {
		return copyForHost(s, r)
	}
	return copyFiles(s, r, r.Pod)
}

// appFiles is the app's side of a copy.
type appFiles interface {
	ReadFiles(app, path string, sink filetree.Sink) error
	WriteFiles(to pods.Destination, send func(filetree.Sink) error, warn func(message string)) error
}

func copyFiles(s *commands.Session, r *commands.CopyRequest, app appFiles) error {
	t := beginTransfer(s, "copied")
	var err error
	switch {
	case r.ToApp:
		err = copyToApp(r, app, t)
	case r.HostPath == "-":
		err = copyToArchive(r, app, t)
	default:
		err = copyToHost(r, app, t)
	}
	counts := t.end()
	if code, isReported := errors.AsType[commands.ExitCode](err); isReported {
		return code
	} else if err != nil {
		return fmt.Errorf("cp: %w", plainError(err))
	}
	return s.Write(counts, "")
}

// nameOfCopy returns what a source is called inside a directory, or "" if only what it holds is to be copied.
func nameOfCopy(source string) string {
	if name := path.Base(source); name != "." && name != ".." && name != "/" {
		return name
	}
	return ""
}

func copyToApp(r *commands.CopyRequest, app appFiles, t *transfer) error {
	to := pods.Destination{App: r.App, Path: r.AppPath, KeepOwners: r.KeepOwners}
	if r.HostPath == "-" {
		if err := checkArchiveInput(t.s); err != nil {
			return err
		}
		send := func(sink filetree.Sink) error { return readArchive(t.s.Stdin, 0o755, t.counting(sink)) }
		return app.WriteFiles(to, send, t.warn)
	}
	source, err := filepath.Abs(r.HostPath)
	if err != nil {
		return err
	}
	root, closeRoot, err := openRoot("/")
	if err != nil {
		return err
	}
	defer closeRoot()
	root.FollowsLinks, to.Name = true, nameOfCopy(r.HostPath)
	send := func(sink filetree.Sink) error { return filetree.Reader{Root: root}.Read(source, t.counting(sink)) }
	return app.WriteFiles(to, send, t.warn)
}

func copyToArchive(r *commands.CopyRequest, app appFiles, t *transfer) error {
	if err := checkArchiveOutput(t.s); err != nil {
		return err
	}
	out := bufio.NewWriterSize(t.s.Stdout, 64<<10)
	archive := tarfile.NewWriter(out, cmp.Or(nameOfCopy(r.AppPath), "."), t.warn)
	if err := app.ReadFiles(r.App, r.AppPath, t.counting(archive)); err != nil {
		return err
	}
	return cmp.Or(archive.Close(), out.Flush())
}

// copyToHost follows the links in the path that the user has typed, and none below it.
func copyToHost(r *commands.CopyRequest, app appFiles, t *transfer) error {
	dest := r.HostPath
	if real, err := filepath.EvalSymlinks(dest); err == nil {
		dest = real
	}
	writer := &filetree.Writer{Path: "/", Name: nameOfCopy(r.AppPath), KeepOwners: r.KeepOwners, Warn: t.warn}
	dir := dest
	switch info, err := os.Stat(dest); {
	case err == nil && info.IsDir():
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is neither a file nor a directory; - writes a tar archive to stdout", r.HostPath)
	default:
		dir, writer.Path = filepath.Dir(filepath.Clean(dest)), filepath.Base(dest)
		if strings.HasSuffix(r.HostPath, "/") {
			writer.Path += "/"
		}
	}
	root, closeRoot, err := openRoot(dir)
	if err != nil {
		return err
	}
	defer closeRoot()
	writer.Root, writer.ShownRoot = root, dir
	return errors.Join(app.ReadFiles(r.App, r.AppPath, t.counting(writer)), writer.Close())
}
