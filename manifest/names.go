package manifest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"unicode"
)

// MaxNameLength is that of a DNS label, which every name is.
const MaxNameLength = 63

// IsName reports whether a pod, app, group or volume may have this name.
func IsName(name string) bool {
	return name != "" && len(name) <= MaxNameLength && name[0] != '-' && name[len(name)-1] != '-' &&
		!strings.ContainsFunc(name, func(r rune) bool { return r != '-' && !isLowerAlphanumeric(r) })
}

func isLowerAlphanumeric(r rune) bool { return (r >= 'a' && r <= 'z') || (r >= '0' && r <= '9') }

// maxHostnameLength is the kernel's HOST_NAME_MAX.
const maxHostnameLength = 64

func isHostname(name string) bool {
	return len(name) <= maxHostnameLength && isAnyCaseDomainName(name)
}

func isAnyCaseDomainName(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) &&
		IsDomainName(strings.ToLower(name))
}

// IsDomainName reports whether Kubernetes allows an object that name.
func IsDomainName(name string) bool {
	const longest = 253
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || strings.Trim(label, "-") != label ||
			strings.ContainsFunc(label, func(r rune) bool { return r != '-' && !isLowerAlphanumeric(r) }) {
			return false
		}
	}
	return len(name) <= longest
}

// NameFromFile makes a DNS label of a file's stem.
func NameFromFile(file string) string {
	base := filepath.Base(file)
	return NameFromText(strings.TrimSuffix(base, filepath.Ext(base)))
}

// NameFromText makes a valid name of any text.
func NameFromText(text string) string {
	if IsName(text) {
		return text
	}
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !isLowerAlphanumeric(r) })
	name := strings.Join(words, "-")
	return cmp.Or(strings.TrimRight(name[:min(len(name), MaxNameLength)], "-"), "pod")
}

// WithSuffix cuts a name so that the two together are still one.
func WithSuffix(name, suffix string) string {
	return strings.TrimRight(name[:min(len(name), MaxNameLength-len(suffix))], "-") + suffix
}

// NewUID returns a random UUID. It is no secret, and the first use of
// crypto/rand would add to the start of every pod.
func NewUID() string {
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, rand.Uint64()), rand.Uint64())
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
