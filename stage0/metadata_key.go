package stage0

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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

// createKey links the finished file into place, so that of two at once one wins whole.
func createKey(name string) error {
	file, err := os.CreateTemp(filepath.Dir(name), ".key")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	key := make([]byte, metadataKeyBytes)
	_, _ = rand.Read(key)
	_, err = file.Write(key)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Link(file.Name(), name)
	}
	if errors.Is(err, os.ErrExist) {
		return nil
	}
	return err
}
