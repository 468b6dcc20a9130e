package logs

import "golang.org/x/sys/unix"

// widePipe is the size of the pipes that carry a flood. It lets the app, PID 1
// and the reader work at once; more would only fall out of the processor's cache.
const widePipe = 256 << 10

// maxWidened keeps a pod from using up its user's allowance of pipe pages.
const maxWidened = 4

// tee passes on the start of the stream's pipe without copying it or taking it
// out, if the sink can have it at once. It returns how much that was.
func (s *stream) tee() int {
	if !s.sink.pipe || s.sink.writing {
		return 0
	}
	n, _ := unix.Tee(s.readFD, s.sink.fd, widePipe, unix.SPLICE_F_NONBLOCK)
	// With both of its pipes wide, EndRun could not take all that an app left.
	if n >= rawReadSize/2 && !s.wide && s.sink.widened < maxWidened && s == s.output.streams[0] {
		s.widen()
	}
	return max(int(n), 0)
}

func (s *stream) widen() {
	s.wide = true
	s.sink.widened++
	for _, fd := range []int{s.readFD, s.sink.fd} {
		if size, _ := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0); size < widePipe {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, widePipe)
		}
	}
	store := s.output.store
	store.mu.Lock()
	defer store.mu.Unlock()
	store.backlog = widePipe
}
