package follow

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"iter"
	"os"
	"slices"
	"time"

	"podinit/internal/api"
)

// mergeByTime passes on the lines of the files, oldest first. It holds one line of each file, however long they are.
func mergeByTime(files []iter.Seq[[]byte], line func(file int, text []byte)) {
	if len(files) == 1 {
		for text := range files[0] {
			line(0, text)
		}
		return
	}
	type head struct {
		file int
		next func() ([]byte, bool)
		text []byte
		at   time.Time
	}
	var heads []*head
	newestFirst := func(a, b *head) int { return cmp.Or(b.at.Compare(a.at), b.file-a.file) }
	advance := func(h *head) {
		var more bool
		h.text, more = h.next()
		if more {
			stamp, _, _ := bytes.Cut(h.text, []byte(" "))
			h.at, _ = time.Parse(time.RFC3339Nano, string(stamp))
			place, _ := slices.BinarySearchFunc(heads, h, newestFirst)
			heads = slices.Insert(heads, place, h)
		}
	}
	for i, file := range files {
		next, stop := iter.Pull(file)
		defer stop()
		advance(&head{file: i, next: next})
	}
	for len(heads) > 0 {
		oldest := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		line(oldest.file, oldest.text)
		advance(oldest)
	}
}

// unread gives the lines that are new under a name. The sequence must be read to its end.
func (t *tail) unread(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		wanted := true
		t.catchUp(name, func(text []byte) { wanted = wanted && yield(text) })
	}
}

// A tail reads a file and then whichever takes its name.
type tail struct {
	file   *os.File
	reader *bufio.Reader
	// start is a line whose end is still to be written.
	start []byte
}

// catchUp passes on the rest of the open file, and then the files that have replaced it.
func (t *tail) catchUp(name string, line func([]byte)) {
	for {
		// Opened first: a file that is no longer under that name gets no more lines.
		current, _ := os.Open(name)
		older, _ := os.Open(name + api.Older)
		rotated := current != nil && sameFile(current, older)
		switch {
		case rotated:
		case t.file != nil && sameFile(t.file, current):
			t.drain(line)
		default:
			t.drain(line)
			if older != nil && !sameFile(t.file, older) {
				older = t.switchTo(older, line)
			}
			if current != nil {
				current = t.switchTo(current, line)
			}
		}
		_, _ = current.Close(), older.Close()
		if !rotated {
			return
		}
	}
}

func sameFile(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// switchTo reads another file from its start, and returns the one that it has finished with.
func (t *tail) switchTo(file *os.File, line func([]byte)) *os.File {
	old := t.file
	t.file, t.reader, t.start = file, bufio.NewReaderSize(file, 64<<10), nil
	t.drain(line)
	return old
}

func (t *tail) drain(line func([]byte)) {
	for t.file != nil {
		text, err := t.reader.ReadSlice('\n')
		t.start = append(t.start, text...)
		if err == nil {
			line(t.start)
			t.start = t.start[:0]
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}
