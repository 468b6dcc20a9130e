package stage1

import (
	"errors"
	"os"
	"path/filepath"

	"podinit/internal/api"
)

// The most that a pod's record holds. Each figure is for both halves of a rotated file.
const (
	eventBytes  = 2 << 20
	appLogBytes = 10 << 20
	podLogBytes = 100 << 20
	// minLogBytes wins over podLogBytes, in a pod of over 1,600 apps.
	minLogBytes = 64 << 10
)

func logFileBytes(apps int) int { return max(min(appLogBytes, podLogBytes/apps), minLogBytes) / 2 }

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
