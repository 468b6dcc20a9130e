// Package delivery brings manifests, the files that they name and their images to a machine, from its initramfs or
// from `podinit --host apply`. Only the full program imports it.
package delivery

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/manifest"
)

const (
	// Dir holds the manifests, unchanged, and what their relative paths name.
	// So they are read as on a host, with the machine's own facts.
	Dir = "/pod"
	// ImagesDir holds a directory for each packed image, and its description beside that.
	ImagesDir = "/images"
	// ListingFile describes what an initramfs has brought.
	ListingFile = "/etc/podinit/contents.json"
	// Version is that of a Listing.
	Version = 1
)

// A Listing describes files and images. Its JSON is stored. All its paths are relative to Dir.
type Listing struct {
	Version int `json:"version"`
	// Folders are those of the manifests. A later delivery from a folder of the same name goes to the same place.
	Folders []Path `json:"folders,omitempty"`
	// Trees are the files and directories that manifests name. Apps may write to them.
	Trees []Path `json:"trees,omitempty"`
	// Files are all that the delivery has, of any type.
	Files Files `json:"files,omitempty"`
	// Images are keyed as apps name them.
	Images map[string]Image `json:"images,omitempty"`
}

// A Path need not be text.
type Path string

// MarshalText escapes what JSON could not carry.
func (p Path) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Path: string(p)}).EscapedPath()), nil
}

// UnmarshalText reads what MarshalText wrote.
func (p *Path) UnmarshalText(text []byte) error {
	plain, err := url.PathUnescape(string(text))
	*p = Path(plain)
	return err
}

// Files are keyed by their paths.
type Files map[Path]File

// MarshalJSON escapes the keys, which package json would do for no kind of string, though it unescapes them.
func (f Files) MarshalJSON() ([]byte, error) {
	escaped := make(map[string]File, len(f))
	for name, file := range f {
		key, _ := name.MarshalText()
		escaped[string(key)] = file
	}
	return json.Marshal(escaped)
}

// Within reports whether the path is dir, or lies below it.
func (p Path) Within(dir Path) bool {
	return dir == "." || p == dir || strings.HasPrefix(string(p), string(dir)+"/")
}

// A File is a directory, a regular file or a link.
type File struct {
	// Mode has the type too, as in stat(2).
	Mode uint32 `json:"mode"`
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
	// Size and Digest are those of a regular file's content.
	Size   int64  `json:"size,omitempty"`
	Digest string `json:"digest,omitempty"`
	Link   Path   `json:"link,omitempty"`
	// IsManifest is set for a manifest, and together with IsIncluded for a file that one includes.
	IsManifest bool `json:"manifest,omitempty"`
	IsIncluded bool `json:"included,omitempty"`
}

func (f File) is(kind uint32) bool { return f.Mode&unix.S_IFMT == kind }

// An Image is one that a machine has, or is offered.
type Image struct {
	// ID is the image's on the host, or else the digest of the directory that stands in for it.
	ID string `json:"id"`
	// Source is what --image maps the image to in the machine. It is empty in an offer.
	Source string `json:"source,omitempty"`
}

// Digest returns that of a content, with its size.
func Digest(content io.Reader) (digest string, size int64, err error) {
	hash := sha256.New()
	size, err = io.Copy(hash, content)
	return hex.EncodeToString(hash.Sum(nil)), size, err
}

// A remote `apply` is a conversation in lines of JSON. The machine sends an Inventory, the host an Offer, and the
// machine its Wants. The host then sends the content of each of those files, and for each of those images the size of
// an archive and then the archive. What the machine prints after that is the command's output.

// ApplyCommand is the one word of the request that starts such a conversation.
const ApplyCommand = "__apply"

// An Inventory says what a machine has.
type Inventory struct {
	// Architecture is as Go names it.
	Architecture string           `json:"architecture"`
	Folders      []Path           `json:"folders,omitempty"`
	Images       map[string]Image `json:"images,omitempty"`
	// Objects are the ConfigMaps and Secrets of each namespace.
	Objects map[string][]manifest.Object `json:"objects,omitempty"`
}

// Image finds the image that a reference stands for, however it is spelt.
func (i *Inventory) Image(reference string) (found Image, isThere bool) {
	for name, listed := range i.Images {
		if image.Same(name, reference) {
			return listed, true
		}
	}
	found, isThere = i.Images["*"]
	return found, isThere
}

// An Offer is an `apply`.
type Offer struct {
	Listing
	// Operands are the files and folders to apply. Recursive is for the folders.
	Operands  []Path `json:"operands"`
	Recursive bool   `json:"recursive,omitempty"`
	// Flags are the other arguments, each as --NAME=VALUE.
	Flags []string `json:"flags,omitempty"`
	// Secrets are variables whose values must not show.
	Secrets manifest.Env `json:"secrets,omitempty"`
	DryRun  bool         `json:"dryRun,omitempty"`
}

// Wants names what a machine lacks of an Offer.
type Wants struct {
	Files  []Path   `json:"files,omitempty"`
	Images []string `json:"images,omitempty"`
}

// EnvFile returns a text from which --env-file reads the variables.
func EnvFile(variables manifest.Env) string {
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`, "\r", `\r`)
	var text strings.Builder
	for _, v := range variables {
		text.WriteString(v.Name + `="` + escaper.Replace(string(v.Value)) + "\"\n")
	}
	return text.String()
}

// ReadLine reads one turn of the conversation, and no more.
func ReadLine[T Inventory | Offer | Wants | int64](from *bufio.Reader, into *T) error {
	const longest = 256 << 20
	var line []byte
	for len(line) < longest {
		piece, err := from.ReadSlice('\n')
		line = append(line, piece...)
		if err == nil {
			return json.Unmarshal(line, into)
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return errors.New("the list of files is too long")
}
