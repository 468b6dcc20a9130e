package manifest

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// Volume is storage that apps mount. It has exactly one source.
type Volume struct {
	Name                  string    `json:"name"`
	EmptyDir              *EmptyDir `json:"emptyDir,omitempty"`
	HostPath              *HostPath `json:"hostPath,omitempty"`
	Files                 *Files    `json:"files,omitempty"`
	PersistentVolumeClaim *Claim    `json:"persistentVolumeClaim,omitempty"`
}

// EmptyDir is a directory that lives as long as the pod.
type EmptyDir struct {
	Medium    Medium    `json:"medium,omitempty"`
	SizeLimit Quantity  `json:"sizeLimit,omitempty"`
	Mode      *FileMode `json:"mode,omitempty"`
	UID       ID        `json:"uid,omitempty"`
	GID       ID        `json:"gid,omitempty"`
}

// HostPath is a file or directory of the host.
type HostPath struct {
	Path string       `json:"path"`
	Type HostPathType `json:"type,omitempty"`
	// Recursive, unless it is false, brings along the mounts under Path.
	Recursive *bool `json:"recursive,omitempty"`
}

// Claim names a directory that outlives the pod, within the pod's namespace.
type Claim struct {
	ClaimName string `json:"claimName"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
}

// Files is a read-only directory in memory.
type Files struct {
	Items []File `json:"items,omitempty"`
}

// File is one of Files. Its path is relative, and may pass through folders.
type File struct {
	Path    string   `json:"path"`
	Content []byte   `json:"content"`
	Mode    FileMode `json:"mode"`
	// Secret keeps the content out of reports.
	Secret bool `json:"secret,omitempty"`

	at place
}

const defaultFileMode FileMode = 0o644

// A jsonFile has a string as its content if that is text, else a binaryContent.
type jsonFile struct {
	Path    string          `json:"path"`
	Content json.RawMessage `json:"content"`
	Mode    FileMode        `json:"mode"`
	Secret  bool            `json:"secret,omitempty"`
}

type binaryContent struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON writes the file as a manifest would.
func (f File) MarshalJSON() (text []byte, err error) {
	written := jsonFile{Path: f.Path, Mode: f.Mode, Secret: f.Secret}
	if utf8.Valid(f.Content) && bytes.IndexByte(f.Content, 0) < 0 {
		written.Content, err = json.Marshal(string(f.Content))
	} else {
		written.Content, err = json.Marshal(binaryContent{f.Content})
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(written)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (f *File) UnmarshalJSON(text []byte) error {
	var written jsonFile
	if err := json.Unmarshal(text, &written); err != nil {
		return err
	}
	*f = File{Path: written.Path, Mode: written.Mode, Secret: written.Secret}
	if bytes.HasPrefix(written.Content, []byte("{")) {
		var binary binaryContent
		err := json.Unmarshal(written.Content, &binary)
		f.Content = binary.Base64
		return err
	}
	var content string
	err := json.Unmarshal(written.Content, &content)
	f.Content = []byte(content)
	return err
}

// VolumeMount shows a volume, or a path inside it, to an app.
type VolumeMount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	SubPath   string `json:"subPath,omitempty"`
	ReadOnly  bool   `json:"readOnly,omitempty"`

	// shownSubPath stands in for a SubPath that was made from a secret.
	shownSubPath string
}
