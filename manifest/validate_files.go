package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// checkFiles looks for what the manifest names on the host. It changes nothing.
func (v *validator) checkFiles() {
	for i, volume := range v.pod.Volumes {
		at := v.pod.at.field("volumes").index(i).field("hostPath")
		if volume.HostPath != nil && volume.HostPath.Path != "" && !v.doubtful(at, "type") {
			v.checkHostPath(at.field("path"), volume.HostPath)
		}
	}
	v.checkProfileFile(v.pod.at, v.pod.SecurityContext.SeccompProfile)
	for _, app := range v.pod.Apps {
		if app.Rootfs != "" {
			v.checkFile(app.at.field("rootfs"), app.Rootfs, "Directory", whereItWasSought(app.at.field("rootfs")))
		}
		v.checkProfileFile(app.at, app.SecurityContext.SeccompProfile)
	}
}

func (v *validator) checkProfileFile(owner place, profile *SeccompProfile) {
	if at := owner.field("securityContext").
		field("seccompProfile").
		field("localhostProfile"); at.written() &&
		profile.LocalhostProfile != "" {
		v.checkFile(at, profile.LocalhostProfile, "File", whereItWasSought(at))
	}
}

func whereItWasSought(path place) string {
	if filepath.IsAbs(path.node.text) {
		return ""
	}
	return "; relative paths start at the manifest's folder"
}

func (v *validator) checkHostPath(at place, h *HostPath) {
	_, err := os.Stat(h.Path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && h.Type == DirectoryOrCreate:
	case missing && h.Type == FileOrCreate:
		v.checkFile(at, filepath.Dir(h.Path), "Directory", "; FileOrCreate makes the file, not its folder")
	case !strings.HasSuffix(at.path, ".hostPath.path"), h.Type != "" && h.Type != "Directory" && h.Type != "File":
		v.checkFile(at, h.Path, h.Type, "")
	default:
		v.checkFile(at, h.Path, h.Type, "; `type: DirectoryOrCreate` or `FileOrCreate` would make it")
	}
}

func (v *validator) checkFile(at place, name string, want HostPathType, adviceIfMissing string) {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		v.errorf(at, "%q does not exist%s", name, adviceIfMissing)
		return
	} else if err != nil {
		v.errorf(at, "%q: %v", name, errors.Unwrap(err))
		return
	}
	wantType, wantName := want.FileType()
	if want != "" && info.Mode().Type() != wantType {
		v.errorf(at, "%q is not %s", name, wantName)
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
