package controller

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"sync"

	"podinit/internal/logs"
	"podinit/stage0"
)

// relay gives a pod of an attached workload pipes for its output, so that the lines of many
// pods stay whole. Its PID 1 labels them. The function that relay returns waits for their end.
func (r *reporter) relay(owner *stage0.Owner) (finish func(), err error) {
	var copies sync.WaitGroup
	finish = func() {
		_, _ = owner.Stdout.Close(), owner.Stderr.Close()
		r.await(copies.Wait)
	}
	for theirs, to := range map[**os.File]*logs.Sink{&owner.Stdout: r.stdout, &owner.Stderr: r.stderr} {
		var ours *os.File
		if ours, *theirs, err = os.Pipe(); err != nil {
			finish()
			return nil, err
		}
		copies.Go(func() {
			copyLines(to, ours)
			_ = ours.Close()
		})
	}
	return finish, nil
}

// copyLines passes on all that it reads, as many whole lines at a time as have come.
func copyLines(to *logs.Sink, from io.Reader) {
	// PID 1 cuts the lines that it formats, so only a raw one can be longer.
	const longest = 256 << 10
	var lines []byte
	for reader := bufio.NewReader(from); ; {
		part, err := reader.ReadSlice('\n')
		lines = append(lines, part...)
		unfinished := errors.Is(err, bufio.ErrBufferFull)
		waiting, _ := reader.Peek(reader.Buffered())
		if len(lines) < longest && (unfinished || bytes.IndexByte(waiting, '\n') >= 0) {
			continue
		}
		if len(lines) > 0 {
			to.WriteThrough(lines)
			lines = lines[:0]
		}
		if err != nil && !unfinished {
			return
		}
	}
}
