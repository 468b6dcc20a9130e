package stage1

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
)

// eventBytes is the most that both halves of the events file hold.
const eventBytes = 2 << 20

// WriteRecord stores how a pod ended, in its directory. The status comes last,
// as it is what says that the record is whole.
func WriteRecord(podDir string, status *api.Pod, why string) error {
	for {
		err := writeRecord(podDir, status, why)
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
func openDraft(podDir string) (*os.File, error) {
	if err := os.Mkdir(filepath.Join(podDir, api.RecordDir), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	return os.OpenFile(filepath.Join(podDir, api.StatusFile+".new"), os.O_WRONLY|os.O_CREATE, 0o600)
}

// reserveRecord takes room for the status now, as the disk may be full at the pod's end.
func reserveRecord(podDir string, apps int) {
	const bytesPerApp = 2 << 10
	if draft, err := openDraft(podDir); err == nil {
		_ = unix.Fallocate(int(draft.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, int64(podMessageBytes+(apps+1)*bytesPerApp))
		_ = draft.Close()
	}
}

func writeRecord(podDir string, status *api.Pod, why string) error {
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
