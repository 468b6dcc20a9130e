package logs

import (
	"bytes"
	"cmp"
	"path"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
)

// A rotor keeps the latest lines in two files of at most limit bytes each. It
// makes the first when there is something to write.
type rotor struct {
	name        string
	limit, size int
	fd          int
	// torn: a full disk cut the last line short.
	torn bool
}

// Rotating returns a sink for whole lines, stored under name.
func (ss *Sinks) Rotating(name string, limit int) *Sink {
	return ss.add(-1, (&rotor{name: name, limit: limit, fd: -1}).write)
}

func (r *rotor) write(lines []byte) (err error) {
	for len(lines) > 0 {
		fits := lines
		if room := max(0, r.limit-r.size); len(lines) > room {
			fits = lines[:bytes.LastIndexByte(lines[:room], '\n')+1]
		}
		switch {
		case len(fits) == 0 && r.size > 0:
			r.rotate()
			continue
		case len(fits) == 0:
			fits = lines[:bytes.IndexByte(lines, '\n')+1]
		}
		err, lines = cmp.Or(err, r.put(fits)), lines[len(fits):]
	}
	return err
}

func (r *rotor) rotate() {
	_ = unix.Close(r.fd)
	// A rename over a file makes ext4 and btrfs write the new one out first.
	_ = unix.Unlink(r.name + api.Older)
	_ = unix.Rename(r.name, r.name+api.Older)
	r.fd, r.size, r.torn = -1, 0, false
}

// create makes a file, and its directory if need be. The group's bits are the mask
// of an ACL, so the file follows its directory in letting that ACL's users read.
func create(name string) (fd int, err error) {
	_ = unix.Mkdir(path.Dir(name), 0o700)
	var dir unix.Stat_t
	_ = unix.Stat(path.Dir(name), &dir)
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC | unix.O_NOFOLLOW | unix.O_CLOEXEC
	return unix.Open(name, flags, 0o600|dir.Mode&unix.S_IRGRP)
}

// put drops what the disk will not take, since the pod must run on.
func (r *rotor) put(lines []byte) error {
	if r.fd < 0 {
		fd, err := create(r.name)
		if err != nil {
			return err
		}
		r.fd = fd
	}
	if r.torn {
		lines = append([]byte("\n"), lines...)
	}
	n, err := unix.Write(r.fd, lines)
	if n > 0 {
		r.size, r.torn = r.size+n, lines[n-1] != '\n'
	}
	return err
}
