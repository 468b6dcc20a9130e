package runspec

import (
	"fmt"
	"path"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const (
	// Restrictions are the four MS_* flags that are equal to their MOUNT_ATTR_* flags.
	Restrictions = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	// AtimeModes are the MS_* flags that choose when access times are written.
	AtimeModes = unix.MS_NOATIME | unix.MS_RELATIME | unix.MS_STRICTATIME
)

// Mount is one of a spec's mounts, with its options parsed.
type Mount struct {
	// Source is absolute for a bind mount.
	Source string
	// Destination is absolute and clean, unless it has a "..", which only the kernel can judge.
	Destination string
	// Type is the filesystem's, or "bind".
	Type string
	// Flags are the MS_* flags that the options set. ClearedFlags are those that they
	// turn off by name, as "rw" and "exec" do.
	Flags, ClearedFlags int
	// Propagation holds changes such as MS_SLAVE|MS_REC, which are made in turn.
	Propagation []int
	// Recursive, if not nil, applies to the mount and to all below it.
	Recursive *unix.MountAttr
	// Data holds the options that are left for the filesystem.
	Data string
	// IDMapped says that the source's owners are to be taken as ids of a user namespace, and
	// IDMappedBelow that those of the mounts below it are too.
	IDMapped, IDMappedBelow bool

	// extended says that it asks for tmpcopyup, or for another id map than the container's.
	extended bool
}

// IsBind reports whether m is a bind mount.
func (m *Mount) IsBind() bool { return m.Flags&unix.MS_BIND != 0 }

// ParseOptions reads the options of a mount that is no part of a spec, such as a snapshot's.
func ParseOptions(options []string) (*Mount, error) {
	return parseMount(&specs.Mount{Options: options}, "/")
}

// parseMount reads one mount. A bind mount's relative source starts at dir.
func parseMount(given *specs.Mount, dir string) (*Mount, error) {
	if strings.Contains(given.Source+given.Destination+given.Type, "\x00") {
		return nil, fmt.Errorf("mount %q: a field contains a null byte", given.Destination)
	}
	m := &Mount{
		Source:      given.Source,
		Destination: given.Destination,
		Type:        given.Type,
		IDMapped:    given.UIDMappings != nil || given.GIDMappings != nil,
	}
	if !strings.Contains(m.Destination, "..") {
		m.Destination = path.Join("/", m.Destination)
	}
	var data []string
	for _, option := range given.Options {
		if !m.take(option) {
			data = append(data, option)
		}
	}
	m.Data = strings.Join(data, ",")
	if m.IsBind() {
		m.Type = "bind"
		m.Source = absolute(m.Source, dir)
	}
	return m, nil
}

// take applies an option, and reports false if it is one for the filesystem. A later option undoes an earlier one.
func (m *Mount) take(option string) bool {
	if change := propagationOf(option); change != 0 {
		m.Propagation = append(m.Propagation, change)
		return true
	}
	switch option {
	case "defaults":
		return true
	case "idmap", "ridmap":
		m.IDMapped, m.IDMappedBelow = true, option == "ridmap"
		return true
	case "tmpcopyup":
		m.extended = true
		return true
	}
	return m.takeFlag(option) || m.takeAttribute(option)
}

// A toggle is a flag with the option that sets it, and the one that clears it, if any.
type toggle struct {
	set, clear string
	flag       int
}

var mountFlags = [...]toggle{
	{"ro", "rw", unix.MS_RDONLY},
	{"nosuid", "suid", unix.MS_NOSUID},
	{"nodev", "dev", unix.MS_NODEV},
	{"noexec", "exec", unix.MS_NOEXEC},
	{"bind", "", unix.MS_BIND},
	{"rbind", "", unix.MS_BIND | unix.MS_REC},
	{"noatime", "atime", unix.MS_NOATIME},
	{"nodiratime", "diratime", unix.MS_NODIRATIME},
	{"relatime", "norelatime", unix.MS_RELATIME},
	{"strictatime", "nostrictatime", unix.MS_STRICTATIME},
	{"lazytime", "nolazytime", unix.MS_LAZYTIME},
	{"nosymfollow", "symfollow", unix.MS_NOSYMFOLLOW},
	{"sync", "async", unix.MS_SYNCHRONOUS},
	{"dirsync", "", unix.MS_DIRSYNC},
	{"iversion", "noiversion", unix.MS_I_VERSION},
	{"mand", "nomand", unix.MS_MANDLOCK},
	{"silent", "loud", unix.MS_SILENT},
	{"remount", "", unix.MS_REMOUNT},
}

var recursiveAttributes = [...]toggle{
	{"rro", "rrw", unix.MOUNT_ATTR_RDONLY},
	{"rnosuid", "rsuid", unix.MOUNT_ATTR_NOSUID},
	{"rnodev", "rdev", unix.MOUNT_ATTR_NODEV},
	{"rnoexec", "rexec", unix.MOUNT_ATTR_NOEXEC},
	{"rnoatime", "ratime", unix.MOUNT_ATTR_NOATIME},
	{"rnodiratime", "rdiratime", unix.MOUNT_ATTR_NODIRATIME},
	{"rrelatime", "rnorelatime", unix.MOUNT_ATTR_RELATIME},
	{"rstrictatime", "rnostrictatime", unix.MOUNT_ATTR_STRICTATIME},
	{"rnosymfollow", "rsymfollow", unix.MOUNT_ATTR_NOSYMFOLLOW},
}

// findToggle returns the toggle that an option names, or nil.
func findToggle(all []toggle, option string) *toggle {
	for i := range all {
		if option != "" && (option == all[i].set || option == all[i].clear) {
			return &all[i]
		}
	}
	return nil
}

func (m *Mount) takeFlag(option string) bool {
	t := findToggle(mountFlags[:], option)
	switch {
	case t == nil:
		return false
	case option == t.set:
		m.Flags |= t.flag
		m.ClearedFlags &^= t.flag
	default:
		m.Flags &^= t.flag
		m.ClearedFlags |= t.flag
	}
	return true
}

// takeAttribute is take for an option such as "rro", which applies to the mounts below too.
func (m *Mount) takeAttribute(option string) bool {
	t := findToggle(recursiveAttributes[:], option)
	if t == nil {
		return false
	}
	if m.Recursive == nil {
		m.Recursive = &unix.MountAttr{}
	}
	attr, flag := m.Recursive, uint64(t.flag)
	if option == t.set {
		attr.Attr_set |= flag
		attr.Attr_clr &^= flag
	} else {
		attr.Attr_set &^= flag
		attr.Attr_clr |= flag
	}
	// The atime modes are values of one field, which the kernel wants cleared whole before it sets one.
	if flag&^unix.MOUNT_ATTR__ATIME == 0 {
		attr.Attr_clr |= unix.MOUNT_ATTR__ATIME
	}
	return true
}

// propagationOf returns the MS_* flags of a word such as "rslave", or 0 for any other word.
func propagationOf(word string) int {
	kind, recursive := strings.CutPrefix(word, "r")
	flags := 0
	if recursive {
		flags = unix.MS_REC
	}
	switch kind {
	case "private":
		return flags | unix.MS_PRIVATE
	case "slave":
		return flags | unix.MS_SLAVE
	case "shared":
		return flags | unix.MS_SHARED
	case "unbindable":
		return flags | unix.MS_UNBINDABLE
	default:
		return 0
	}
}
