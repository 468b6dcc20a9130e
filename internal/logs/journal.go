package logs

import (
	"bytes"
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// This file writes to systemd's journal, in its native protocol. The sink's queue holds lines that start
// with a priority, as in "<6>". An app's line has the app's name and a NUL after that.

// The priorities of an app's lines. Many programs log all they do to stderr, so that is no error by itself.
const (
	stdoutPriority = "<6>"
	stderrPriority = "<4>"
)

func journalLines(app, stream string) lineWriter {
	start := []byte(stdoutPriority + app + "\x00")
	if stream == "stderr" {
		start = []byte(stderrPriority + app + "\x00")
	}
	return func(out, lines []byte, _ bool) []byte {
		out, _ = appendPrefixed(out, start, lines, math.MaxInt)
		return out
	}
}

// cutPriority takes a prefix such as "<3>" off a line, as the journal does for a service's stdout.
func cutPriority(line []byte, otherwise byte) (priority byte, rest []byte) {
	if len(line) >= 3 && line[0] == '<' && line[1] >= '0' && line[1] <= '7' && line[2] == '>' {
		return line[1], line[3:]
	}
	return otherwise, line
}

// Journal returns a sink that sends each line as an entry, on a datagram socket that is connected to the journal.
func (ss *Sinks) Journal(fd int, pod string) *Sink {
	var entry []byte
	return ss.add(-1, func(lines []byte) (err error) {
		for line := range bytes.Lines(lines) {
			priority, message := cutPriority(line, '6')
			entry = append(entry[:0], "PODINIT_POD="+pod+"\n"...)
			if app, text, isApps := bytes.Cut(message, []byte{0}); isApps {
				priority, message = cutPriority(text, priority)
				entry = append(entry, "PODINIT_APP="+string(app)+"\nSYSLOG_IDENTIFIER="+string(app)...)
			} else {
				entry = append(entry, "SYSLOG_IDENTIFIER=podinit"...)
			}
			entry = append(append(entry, "\nPRIORITY="...), priority)
			entry = append(append(entry, "\nMESSAGE="...), message...)
			if sendErr := writeAll(fd, entry); err == nil {
				err = sendErr
			}
		}
		return err
	})
}

// AwaitJournal gives the journal a moment to take what was sent. It finds an entry's unit by the
// sender's pid, so it could not if the sender had gone.
func AwaitJournal(fd int) {
	const interval, timeout = time.Millisecond, time.Second
	// It ignores an empty entry, and takes that only once it has dealt with the one before.
	if err := unix.Send(fd, nil, unix.MSG_DONTWAIT); err != nil && !errors.Is(err, unix.EAGAIN) {
		return
	}
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(interval) {
		if unread, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ); err != nil || unread == 0 {
			return
		}
	}
}
