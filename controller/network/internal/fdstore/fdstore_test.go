package fdstore

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestDescriptorsLiveAsLongAsAnyCopyOfTheStore(t *testing.T) {
	store, err := New()
	if err != nil {
		t.Fatal(err)
	}
	// More than two messages carry.
	const count = 2*perMessage + 7
	var readers, writers []int
	for range count {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
			t.Fatal(err)
		}
		readers, writers = append(readers, ends[0]), append(writers, ends[1])
	}
	defer closeAll(readers)
	isOpen := func(i int) bool {
		_, err := unix.Read(readers[i], make([]byte, 1))
		return errors.Is(err, unix.EAGAIN)
	}
	if err := errors.Join(store.Put([]byte("first"), writers), store.Put([]byte("second"), writers[1:])); err != nil {
		t.Fatal(err)
	}
	closeAll(writers)
	borrowed, err := Borrow(os.Getpid(), store.ID())
	if err != nil {
		t.Fatal(err)
	}
	store.Close()
	if isOpen(0) || !isOpen(1) || !isOpen(count-1) {
		t.Errorf("open: the replaced one %v, the first %v, the last %v", isOpen(0), isOpen(1), isOpen(count-1))
	}

	text, got, err := borrowed.Get()
	if string(text) != "second" || len(got) != count-1 || err != nil {
		t.Fatalf("got %q with %d descriptors: %v", text, len(got), err)
	}
	for i, fd := range got {
		_, _ = unix.Write(fd, []byte{1})
		if n, err := unix.Read(readers[i+1], make([]byte, 1)); n != 1 {
			t.Fatalf("descriptor %d is out of order: %v", i, err)
		}
	}
	closeAll(got)
	borrowed.Close()
	if isOpen(1) || isOpen(count-1) {
		t.Error("descriptors outlive the store")
	}
}
