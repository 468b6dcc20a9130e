package record

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
)

// Write stores how a pod ended, in its directory, and empties logs if the disk is full. The
// status comes last, as it is what says that the record is whole.
func Write(podDir string, status *api.Pod, why string) error {
	for {
		err := writeOnce(podDir, status, why)
		if !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) || !dropLargestLog(podDir) {
			return err
		}
	}
}

// dropLargestLog makes room for the result, which matters more than output or events.
func dropLargestLog(podDir string) (dropped bool) {
	dir := filepath.Join(podDir, api.RecordDir)
	entries, _ := os.ReadDir(dir)
	var largest string
	var most int64
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Size() > most &&
			(strings.Contains(entry.Name(), ".log") || strings.Contains(entry.Name(), ".jsonl")) {
			largest, most = entry.Name(), info.Size()
		}
	}
	// Emptied, since deleting a file that is open frees nothing.
	return largest != "" && os.Truncate(filepath.Join(dir, largest), 0) == nil
}

// openDraft opens the file that becomes the status. It is never emptied, which would give up its room.
// That is why package atomicfile, which makes a new file, does not serve here.
func openDraft(podDir string) (*os.File, error) {
	if err := os.Mkdir(filepath.Join(podDir, api.RecordDir), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	return os.OpenFile(filepath.Join(podDir, api.StatusFile+".new"), os.O_WRONLY|os.O_CREATE, 0o600)
}

// Reserve takes room for the status now, as the disk may be full at the pod's end.
func Reserve(podDir string, apps int) {
	const bytesPerApp = 2 << 10
	if draft, err := openDraft(podDir); err == nil {
		_ = unix.Fallocate(int(draft.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, int64(MaxPodMessages+(apps+1)*bytesPerApp))
		_ = draft.Close()
	}
}

func writeOnce(podDir string, status *api.Pod, why string) error {
	draft, err := openDraft(podDir)
	if err != nil {
		return err
	}
	text := status.Encode()
	_, err = draft.Write(text)
	// What is left of the room then goes to the report.
	if err = errors.Join(err, draft.Truncate(int64(len(text))), draft.Close()); err != nil {
		return err
	}
	whyErr := os.WriteFile(filepath.Join(podDir, api.WhyFile), []byte(why), 0o600)
	return errors.Join(whyErr, os.Rename(draft.Name(), filepath.Join(podDir, api.StatusFile)))
}
