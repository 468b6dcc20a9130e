package stage1

import (
	"errors"
	"os"
	"path/filepath"

	"podinit/internal/api"
)

// eventBytes is the most that both halves of the events file hold.
const eventBytes = 2 << 20

// WriteRecord stores how a pod ended, in its directory. The status comes last,
// as it is what says that the record is whole.
func WriteRecord(podDir string, status *api.Pod, why string) error {
	if err := os.Mkdir(filepath.Join(podDir, api.RecordDir), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	name := filepath.Join(podDir, api.StatusFile)
	whyErr := os.WriteFile(filepath.Join(podDir, api.WhyFile), []byte(why), 0o600)
	if err := os.WriteFile(name+".new", status.Encode(), 0o600); err != nil {
		return err
	}
	return errors.Join(whyErr, os.Rename(name+".new", name))
}
