package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"unicode/utf8"

	"podinit/internal/document"
)

// Volume is storage that apps mount. It has exactly one source.
type Volume struct {
	Name                  string    `json:"name"`
	EmptyDir              *EmptyDir `json:"emptyDir,omitempty"`
	HostPath              *HostPath `json:"hostPath,omitempty"`
	Files                 *Files    `json:"files,omitempty"`
	PersistentVolumeClaim *Claim    `json:"persistentVolumeClaim,omitempty"`
	// BoundClaim is the claim whose PersistentVolume is the HostPath.
	BoundClaim *Claim `json:"-" decode:"internal"`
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
	// AccessMode says who else may use the claim meanwhile. When it is empty, one
	// pod or workload may write at a time.
	AccessMode AccessMode `json:"accessMode,omitempty"`
	// Declared says that a PersistentVolumeClaim gave the access mode, which then has
	// its Kubernetes meaning: the pods of one node may share a ReadWriteOnce claim.
	Declared bool `json:"-" decode:"internal"`
	// Local says that the claim is bound to a `local` volume. Unlike a `hostPath` one, that takes fsGroup.
	Local bool `json:"-" decode:"internal"`
	// PerPod says that the claim is from a StatefulSet's template, so that no other pod of the set has it.
	PerPod bool `json:"-" decode:"internal"`
	// Namespace is set if the claim is not in the pod's.
	Namespace string `json:"-" decode:"internal"`
}

// Claim returns the claim that the volume stands for, bound or not, or nil.
func (v *Volume) Claim() *Claim { return cmp.Or(v.PersistentVolumeClaim, v.BoundClaim) }

// Shared reports whether the claim is meant for any number of writers.
func (c *Claim) Shared() bool { return c.AccessMode == ReadWriteMany }

// AccessMode is one of a PersistentVolumeClaim's accessModes.
type AccessMode string

// The access modes.
const (
	ReadWriteOnce AccessMode = "ReadWriteOnce"
	// ReadWriteOncePod allows one pod at a time, whether it reads or writes.
	ReadWriteOncePod AccessMode = "ReadWriteOncePod"
	ReadWriteMany    AccessMode = "ReadWriteMany"
)

func (AccessMode) Choices() []string {
	return []string{"ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"}
}

// FSGroupChangePolicy says when fsGroup is applied to the files of a claim. Empty means Always.
type FSGroupChangePolicy string

// OnRootMismatch leaves a claim alone if its top directory already has the group and the mode.
const OnRootMismatch FSGroupChangePolicy = "OnRootMismatch"

func (FSGroupChangePolicy) Choices() []string { return []string{"Always", "OnRootMismatch"} }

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

	at document.Place
}

// DefaultFileMode is that of a File that states none.
const DefaultFileMode FileMode = 0o644

// A jsonFile has a string as its content if that is text, else a binaryContent.
type jsonFile struct {
	Path    string          `json:"path"`
	Content json.RawMessage `json:"content"`
	Mode    FileMode        `json:"mode"`
	Secret  bool            `json:"secret,omitempty"`
}

// binaryContent is how JSON holds content that is not text.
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

// Mounts reports whether any app mounts the volume, and whether any does so without readOnly.
func (p *Pod) Mounts(volume string) (mounted, writable bool) {
	for _, app := range p.Apps {
		for _, mount := range app.VolumeMounts {
			if mount.Name == volume {
				mounted = true
				writable = writable || !mount.ReadOnly
			}
		}
	}
	return mounted, writable
}
