package logs

import (
	"bytes"
	"cmp"
	"path"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
)

// A rotator keeps the latest lines in two files of at most limit bytes each. It
// opens the first when there is something to write, and adds to what that holds.
type rotator struct {
	name        string
	limit, size int
	fd          int
	// torn: a full disk cut the last line short.
	torn bool
	// rotated: the file has been full once.
	rotated bool
}

// Rotating returns a sink for whole lines, stored under name.
func (ss *Sinks) Rotating(name string, limit int) *Sink {
	r := &rotator{name: name, limit: limit, fd: -1}
	s := ss.add(-1, r.write)
	s.closeFile = func() { _ = unix.Close(r.fd) }
	return s
}

func (r *rotator) write(lines []byte) (err error) {
	for len(lines) > 0 {
		if openErr := r.open(); openErr != nil {
			return cmp.Or(err, openErr)
		}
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

func (r *rotator) rotate() {
	_ = unix.Close(r.fd)
	// A rename over a file makes ext4 and btrfs write the new one out first.
	_ = unix.Unlink(r.name + api.Older)
	_ = unix.Rename(r.name, r.name+api.Older)
	r.fd, r.torn, r.rotated = -1, false, true
}

// open makes the file, and its directory if need be. The group's bits are the mask
// of an ACL, so the file follows its directory in letting that ACL's users read.
func (r *rotator) open() error {
	if r.fd >= 0 {
		return nil
	}
	_ = unix.Mkdir(path.Dir(r.name), 0o700)
	var dir unix.Stat_t
	_ = unix.Stat(path.Dir(r.name), &dir)
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND | unix.O_NOFOLLOW | unix.O_CLOEXEC
	if r.rotated {
		// If the rename has failed, the full file is still there.
		flags |= unix.O_TRUNC
	}
	fd, err := unix.Open(r.name, flags, 0o600|dir.Mode&unix.S_IRGRP)
	if err != nil {
		return err
	}
	size, _ := unix.Seek(fd, 0, unix.SEEK_END)
	r.fd, r.size = fd, int(max(size, 0))
	return nil
}

// put writes lines once. It drops what the disk will not take, since the pod must run on.
func (r *rotator) put(lines []byte) error {
	if r.torn {
		lines = append([]byte("\n"), lines...)
	}
	n, err := unix.Write(r.fd, lines)
	if n > 0 {
		r.size, r.torn = r.size+n, lines[n-1] != '\n'
	}
	return err
}
