package unpack

import (
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/image/internal/layer"
	"podinit/internal/imagetest"
)

func TestFlattenKeepsToOneMount(t *testing.T) {
	s := newSite(t)
	check(t, s.unpack(imagetest.Tar("f=x", "mnt/")))
	dest := s.layers[0] + "/copy"
	check(t, imagetest.InNamespace(func() error {
		if err := unix.Mount(s.canary, s.layers[0]+"/mnt", "", unix.MS_BIND, ""); err != nil {
			return err
		}
		_, err := layer.Flatten(s.layers, dest, nil)
		return errors.Join(err, unix.Unmount(s.layers[0]+"/mnt", 0))
	}))
	wantLines(t, "a copy made inside its source", snapshot(t, dest), []string{"f=x", "mnt/"})
}

func TestFlattenRefusesWhatIsInItsWay(t *testing.T) {
	for _, entry := range []string{"x/bird=dead", "x=dead"} {
		s := newSite(t)
		check(t, s.unpack(imagetest.Tar(entry)))
		dest := t.TempDir()
		check(t, os.Symlink(s.canary, dest+"/x"))
		if _, err := layer.Flatten(s.layers, dest, nil); !errors.Is(err, os.ErrExist) {
			t.Errorf("%s: got %v", entry, err)
		}
		wantLines(t, "the canary", snapshot(t, s.canary), []string{"bird=alive"})
	}
}

func TestFlattenOfAChangingSourceStaysInside(t *testing.T) {
	s := newSite(t)
	check(t, s.unpack(imagetest.Tar("d/bird=own", "d.swap->"+s.canary, "f=own", "f.swap->"+s.canary+"/bird")))
	var done atomic.Bool
	var swapper sync.WaitGroup
	defer swapper.Wait()
	defer done.Store(true)
	swapper.Go(func() {
		for !done.Load() {
			for _, name := range []string{s.layers[0] + "/d", s.layers[0] + "/f"} {
				_ = unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, name+".swap", unix.RENAME_EXCHANGE)
			}
		}
	})
	for range 300 {
		dest := t.TempDir()
		// It may notice and fail.
		_, _ = layer.Flatten(s.layers, dest, nil)
		if copied := strings.Join(snapshot(t, dest), " "); strings.Contains(copied, "=alive") {
			t.Fatalf("the canary was copied: %s", copied)
		}
	}
}
