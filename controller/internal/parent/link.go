package parent

// #include "parent.h"
import "C"

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// timeout bounds the wait for a parent, which may have been suspended.
const timeout = 2 * time.Second

// A Link leads to the parent. Any goroutine may use it. A nil Link keeps nothing, as for a foreground workload.
type Link struct {
	// Crashes counts the controllers that have died in quick succession just before this one.
	Crashes int
	// Stopping is set if the parent has been told to shut down.
	Stopping bool

	socket  *net.UnixConn
	answers chan string
	lost    chan struct{}

	mu sync.Mutex
	// kept has a copy of all that the parent has, so that it can be given to another parent.
	kept map[string]*descriptor
}

type descriptor struct {
	fd int
	// used is set once this process has kept or taken it.
	used bool
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// Keep has the parent keep a copy of the descriptor, in place of any of that name. A name is one line of text.
// It is no error if the parent has died, since the next one is given all that is kept.
func (l *Link) Keep(name string, fd int) error {
	if l == nil {
		return nil
	}
	if len(name) >= C.PARENT_MAX_MESSAGE {
		return fmt.Errorf("keep %s: %w", name, unix.ENAMETOOLONG)
	}
	own, err := duplicate(fd)
	if err != nil {
		return fmt.Errorf("keep %s: %w", name, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forget(name)
	l.kept[name] = &descriptor{fd: own, used: true}
	_ = l.send(C.PARENT_KEEP, name, unix.UnixRights(own))
	return nil
}

// Take returns a copy of a descriptor that is kept, which the caller must close. The parent goes on keeping it.
func (l *Link) Take(name string) (fd int, found bool) {
	if l == nil {
		return -1, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := l.kept[name]
	if kept == nil {
		return -1, false
	}
	kept.used = true
	fd, err := duplicate(kept.fd)
	return fd, err == nil
}

// Names lists, in order, what is kept under names that start with the prefix.
func (l *Link) Names(prefix string) []string {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.names(prefix)
}

func (l *Link) names(prefix string) []string {
	isOther := func(name string) bool { return !strings.HasPrefix(name, prefix) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.kept)), isOther)
}

// Drop returns once the parent has closed the descriptor of that name, so that its address can be bound again.
func (l *Link) Drop(name string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drop(name)
}

// DropAll drops all that is kept under names that start with the prefix.
func (l *Link) DropAll(prefix string) {
	for _, name := range l.Names(prefix) {
		l.Drop(name)
	}
}

// DropUnused is DropAll for what an earlier controller has left, and this one has not taken.
func (l *Link) DropUnused(prefix string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range l.names(prefix) {
		if !l.kept[name].used {
			l.drop(name)
		}
	}
}

func (l *Link) drop(name string) {
	if !l.forget(name) || l.send(C.PARENT_DROP, name, nil) != nil {
		return
	}
	for expired := time.After(timeout); ; {
		select {
		case dropped := <-l.answers:
			if dropped == name {
				return
			}
		case <-l.lost:
			return
		case <-expired:
			return
		}
	}
}

// forget closes this process's copy, and reports whether there was one.
func (l *Link) forget(name string) bool {
	kept := l.kept[name]
	if kept != nil {
		_ = unix.Close(kept.fd)
		delete(l.kept, name)
	}
	return kept != nil
}

func (l *Link) send(verb byte, name string, rights []byte) error {
	_ = l.socket.SetWriteDeadline(time.Now().Add(timeout))
	_, _, err := l.socket.WriteMsgUnix(append([]byte{verb}, name...), rights, nil)
	return err
}

func (l *Link) readAnswers() {
	defer close(l.lost)
	message := make([]byte, C.PARENT_MAX_MESSAGE)
	for {
		size, err := l.socket.Read(message)
		if err != nil {
			return
		}
		// An answer that nobody waits for any more makes way.
		select {
		case <-l.answers:
		default:
		}
		l.answers <- string(message[1:size])
	}
}

// Lost is closed when the parent has died, or the link is closed.
func (l *Link) Lost() <-chan struct{} { return l.lost }

// CopyTo has another parent keep all that this one does.
func (l *Link) CopyTo(other *Link) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, kept := range l.kept {
		if err := other.Keep(name, kept.fd); err != nil {
			return err
		}
	}
	return nil
}

// Succeed has the parent start a new controller, and pay no more heed to this process. It closes the link.
func (l *Link) Succeed() error {
	defer l.Close()
	if err := l.send(C.PARENT_SUCCEED, "", nil); err != nil {
		return fmt.Errorf("ask for a controller: %w", err)
	}
	return nil
}

// Close closes the link and this process's copies. The parent keeps its own.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.socket.Close()
	for name := range l.kept {
		l.forget(name)
	}
}
