package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"podinit/internal/document"
)

// checkFiles looks for what the manifest names on the host. It changes nothing.
func (v *validator) checkFiles() {
	for i, volume := range v.pod.Volumes {
		at := v.pod.at.Field("volumes").Index(i).Field("hostPath")
		if volume.HostPath != nil && volume.HostPath.Path != "" && !v.Doubtful(at, "type") {
			v.checkHostPath(at.Field("path"), volume.HostPath)
		}
	}
	v.checkProfileFile(v.pod.at, v.pod.SecurityContext.SeccompProfile)
	for _, app := range v.pod.Apps {
		if app.Rootfs != "" {
			CheckFile(v.Findings, app.at.Field("rootfs"), app.Rootfs, "Directory",
				whereItWasSought(app.at.Field("rootfs")))
		}
		v.checkProfileFile(app.at, app.SecurityContext.SeccompProfile)
	}
}

func (v *validator) checkProfileFile(owner document.Place, profile *SeccompProfile) {
	at := owner.Field("securityContext").Field("seccompProfile").Field("localhostProfile")
	if at.Written() && profile.LocalhostProfile != "" {
		CheckFile(v.Findings, at, profile.LocalhostProfile, "File", whereItWasSought(at))
	}
}

func whereItWasSought(path document.Place) string {
	if filepath.IsAbs(path.Node.Text) {
		return ""
	}
	return "; relative paths start at the manifest's folder"
}

func (v *validator) checkHostPath(at document.Place, h *HostPath) {
	_, err := os.Stat(h.Path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && h.Type == DirectoryOrCreate:
	case missing && h.Type == FileOrCreate:
		CheckFile(v.Findings, at, filepath.Dir(h.Path), "Directory", "; FileOrCreate makes the file, not its folder")
	case !strings.HasSuffix(at.Path(), ".hostPath.path"), h.Type != "" && h.Type != "Directory" && h.Type != "File":
		CheckFile(v.Findings, at, h.Path, h.Type, "")
	default:
		CheckFile(v.Findings, at, h.Path, h.Type, "; `type: DirectoryOrCreate` or `FileOrCreate` would make it")
	}
}

// CheckFile demands that name exist on the host, as a file of the wanted type.
func CheckFile(f *document.Findings, at document.Place, name string, want HostPathType, adviceIfMissing string) {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		f.Errorf(at, "%q does not exist%s", name, adviceIfMissing)
		return
	} else if err != nil {
		f.Errorf(at, "%q: %v", name, errors.Unwrap(err))
		return
	}
	wantType, wantName := want.FileType()
	if want != "" && info.Mode().Type() != wantType {
		f.Errorf(at, "%q is not %s", name, wantName)
	}
}

// FileType gives the kind of file that the type asks for, and its name in a message.
func (t HostPathType) FileType() (fs.FileMode, string) {
	switch t {
	case "Directory", DirectoryOrCreate:
		return fs.ModeDir, "a directory"
	case "Socket":
		return fs.ModeSocket, "a socket"
	case "CharDevice":
		return fs.ModeDevice | fs.ModeCharDevice, "a character device"
	case "BlockDevice":
		return fs.ModeDevice, "a block device"
	default:
		return 0, "a regular file"
	}
}
