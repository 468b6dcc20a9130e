package logs

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"
)

// Ahead returns a sink for a regular file that apps may have written too. It
// puts one text ahead of the end of theirs, within limit, of which they get up to half.
func (ss *Sinks) Ahead(fd, limit int, cut func(text string, limit int) string) *Sink {
	return ss.add(fd, func(text []byte) error {
		theirs := endOfFile(fd, limit/2)
		if bytes.Contains(text, bytes.TrimSpace(theirs)) {
			theirs = nil
		}
		ours := []byte(cut(string(text), limit-len(theirs)))
		if len(ours) < len(text) && len(theirs) > 0 {
			ours = append([]byte(cut(string(text), limit-len(theirs)-1)), '\n')
		}
		if err := unix.Ftruncate(fd, 0); err != nil {
			return err
		}
		_, err := unix.Pwrite(fd, append(ours, theirs...), 0)
		return err
	})
}

// endOfFile reads up to limit bytes from the end of a file. It opens the file again, since fd may be for writing only.
func endOfFile(fd, limit int) []byte {
	readable, err := unix.Open("/proc/self/fd/"+strconv.Itoa(fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Close(readable) }()
	size, _ := unix.Seek(readable, 0, unix.SEEK_END)
	text := make([]byte, min(max(size, 0), int64(limit)))
	n, _ := unix.Pread(readable, text, size-int64(len(text)))
	return bytes.ToValidUTF8(text[:max(n, 0)], nil)
}
