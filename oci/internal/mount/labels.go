package mount

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// labelAttribute is the extended attribute that holds a file's SELinux label.
const labelAttribute = "security.selinux"

// WithLabel adds the option that gives all of a new filesystem an SELinux label, unless that is empty.
func WithLabel(data, label string) string {
	if label == "" || strings.Contains(data, "context=") {
		return data
	}
	// The quotes keep a level's commas from parting options.
	return strings.TrimPrefix(data+`,context="`+label+`"`, ",")
}

// SetLabel gives the file an SELinux label, unless that is empty.
func (h Handle) SetLabel(label string) error {
	if label == "" {
		return nil
	}
	if err := unix.Setxattr(h.path(), labelAttribute, []byte(label), 0); err != nil {
		return fmt.Errorf("set the SELinux label %s: %w", label, err)
	}
	return nil
}
