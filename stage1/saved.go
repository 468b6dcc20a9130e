package stage1

import (
	"os"
	"path/filepath"

	"podinit/internal/api"
)

// syncSaved writes to the disk what `podinit resume` needs of a detached pod, if its launcher has left any.
// The launcher does not wait for the disk, which would take longer than the rest of the start.
func syncSaved(podDir string) {
	record := filepath.Join(podDir, api.RecordDir)
	for _, name := range []string{filepath.Join(record, api.ResumeFile), record, podDir} {
		file, err := os.Open(name)
		if err != nil {
			return
		}
		// If the disk fails, the pod runs on.
		_ = file.Sync()
		_ = file.Close()
	}
}
