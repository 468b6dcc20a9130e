package stage0

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"podinit/manifest"
)

// metadataKeyFile is under the state root. Its suffix is the format's version.
const metadataKeyFile = "appc-key.v1"

const metadataKeyBytes = 64

// metadataKey reads the secret that appc pods' signatures derive from, and
// makes it if this is the first such pod.
func metadataKey(root string) ([]byte, error) {
	name := filepath.Join(root, metadataKeyFile)
	key, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) {
		if err = createKey(name); err == nil {
			key, err = os.ReadFile(name)
		}
	}
	if err == nil && len(key) != metadataKeyBytes {
		err = fmt.Errorf("%s is damaged; remove it", name)
	}
	return key, err
}

// throwawayKey serves an appc pod that has no state root to share one through.
func throwawayKey(pod *manifest.Pod) []byte {
	if !pod.Rules().MetadataService {
		return nil
	}
	return randomKey()
}

// randomKey asks the kernel directly, since crypto/rand would bring the FIPS module into the core.
// Like that package, it never returns a weak key: it panics if the kernel refuses.
func randomKey() []byte {
	key := make([]byte, metadataKeyBytes)
	for {
		// A request of up to 256 bytes is met whole or not at all.
		_, err := unix.Getrandom(key, 0)
		if err == nil {
			return key
		}
		if !errors.Is(err, unix.EINTR) {
			panic(os.NewSyscallError("getrandom", err))
		}
	}
}

// createKey links the finished file into place, so that of two at once one wins whole.
func createKey(name string) error {
	file, err := os.CreateTemp(filepath.Dir(name), ".key")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(randomKey())
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Link(file.Name(), name)
	}
	if errors.Is(err, os.ErrExist) {
		return nil
	}
	return err
}
