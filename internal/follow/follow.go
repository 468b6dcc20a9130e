// Package follow reads the lines of files that rotate, merged by the time that starts each.
// Their writer takes no part, so a slow reader loses only what rotation removes meanwhile.
package follow

import (
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A Follower reads a set of files that may change. The zero value has read nothing yet.
type Follower struct {
	fd int
	// watcher is nil unless there may be more to come.
	watcher *os.File
	tails   map[string]*tail
}

// Until has Await wait for more, for as long as end blocks.
func (f *Follower) Until(end func()) (err error) {
	if f.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
		return fmt.Errorf("watch the record: %w", err)
	}
	watcher := os.NewFile(uintptr(f.fd), "inotify")
	f.watcher = watcher
	go func() {
		end()
		_ = watcher.SetReadDeadline(time.Now())
	}()
	return nil
}

// Watch has Await return when a file in the directory changes.
func (f *Follower) Watch(dir string) {
	if f.watcher != nil {
		_, _ = unix.InotifyAddWatch(f.fd, dir, unix.IN_CREATE|unix.IN_MODIFY|unix.IN_MOVED_TO)
	}
}

// Read passes on the new lines of the files. One that was named last time, and is
// not now, is read to its end and forgotten.
func (f *Follower) Read(names []string, line func(name string, text []byte)) {
	dropped := f.tails
	f.tails = make(map[string]*tail, len(names))
	var unread []iter.Seq[[]byte]
	for _, name := range names {
		f.tails[name] = dropped[name]
		if dropped[name] == nil {
			f.tails[name] = &tail{}
		}
		delete(dropped, name)
		f.Watch(filepath.Dir(name))
		unread = append(unread, f.tails[name].unread(name))
	}
	all := slices.Concat(names, slices.Sorted(maps.Keys(dropped)))
	for _, name := range all[len(names):] {
		unread = append(unread, dropped[name].unread(name))
	}
	mergeByTime(unread, func(file int, text []byte) { line(all[file], text) })
	for _, t := range dropped {
		_ = t.file.Close()
	}
}

// Await waits for a change or the end, and reports whether to Read again.
func (f *Follower) Await() bool {
	if f.watcher == nil {
		return false
	}
	if _, err := f.watcher.Read(make([]byte, 4096)); err != nil {
		_ = f.watcher.Close()
		f.watcher = nil
	}
	return true
}

// Close closes the files.
func (f *Follower) Close() {
	for _, t := range f.tails {
		_ = t.file.Close()
	}
	_ = f.watcher.Close()
}
