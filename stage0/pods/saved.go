package pods

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/atomicfile"
	"podinit/internal/lock"
	"podinit/manifest"
	"podinit/policy"
)

// savedVersion is the version of Saved.
const savedVersion = 1

const resumeFile, stoppedFile = api.ResumeFile, api.StoppedFile

// Saved is what it takes to start a detached pod again. It may hold secrets.
type Saved struct {
	Version int `json:"version"`
	// Boot is the BootID at the pod's start.
	Boot string `json:"boot"`

	// A pod has Files, a Command or both. The words of that need not be text.
	Files   []manifest.Source `json:"files,omitempty"`
	Command [][]byte          `json:"command,omitempty"`
	// Images are keyed as the apps name them.
	Images map[string]*manifest.Image `json:"images,omitempty"`

	// The rest are the flags of `run`.
	manifest.TemplateFlags
	Namespace     string            `json:"namespace,omitempty"`
	Workload      string            `json:"workload,omitempty"`
	Timeout       *manifest.Seconds `json:"timeout,omitempty"`
	Hold          bool              `json:"hold,omitempty"`
	Engine        string            `json:"engine"`
	Network       string            `json:"network,omitempty"`
	NetworkByFlag bool              `json:"networkByFlag,omitempty"`
	Publish       []manifest.Port   `json:"publish,omitempty"`
	LogFormat     string            `json:"logFormat,omitempty"`
	Quiet         bool              `json:"quiet,omitempty"`
	// Term is the caller's $TERM, for a pod with TTY.
	TTY  bool   `json:"tty,omitempty"`
	Term string `json:"term,omitempty"`
	// Config names the file of --config. Its text is kept, since it may have been a pipe.
	Config     string `json:"config,omitempty"`
	ConfigText []byte `json:"configText,omitempty"`
	// These are absolute, or empty.
	Result         string `json:"result,omitempty"`
	Events         string `json:"events,omitempty"`
	TerminationLog string `json:"terminationLog,omitempty"`
}

// BootID tells one boot of the machine from another. It is empty if the kernel will not say.
func BootID() string {
	text, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(text))
}

// Save stores what starts the pod again, for `start` and `resume`.
func (d *Dir) Save(saved Saved) error {
	// A first start does not wait for the disk. A later one is about to delete the only other copy.
	durability := atomicfile.Unsynced
	if saved.Version != 0 {
		durability = atomicfile.Synced
	}
	text, err := saved.Encode()
	if err == nil {
		err = os.Mkdir(d.file(api.RecordDir), 0o700)
	}
	if err == nil {
		err = atomicfile.Write(filepath.Join(d.file(api.RecordDir), resumeFile), text, 0o600, durability)
	}
	if err != nil {
		return fmt.Errorf("keep the pod's manifest and flags: %w", err)
	}
	return nil
}

// dropSaved removes the Saved of a record whose pod has given up its name.
func dropSaved(record string) {
	_ = unix.Unlink(filepath.Join(record, resumeFile))
	_ = unix.Unlink(filepath.Join(record, stoppedFile))
}

func (p *Pod) recordFile(name string) string { return p.File(api.RecordDir + "/" + name) }

// ErrNotSaved means that nothing was kept from which a pod could be started again.
var ErrNotSaved = errors.New("it has ended, and its manifest and flags were not kept")

// Saved returns what starts an ended pod again. If the pod is alive by now, the error is ErrNameInUse.
func (p *Pod) Saved() (*Saved, error) {
	if err := CheckOwner(p.root); err != nil {
		return nil, err
	}
	file, err := os.Open(p.File(stateFile))
	if err != nil {
		return nil, fmt.Errorf("pod %s %w", p.Name, ErrRemoved)
	}
	defer func() { _ = file.Close() }()
	// Another start moves the record before its pod is alive.
	p.readAtGate(file)
	defer lock.Gate.Release(file)
	switch {
	case p.readErr != nil:
		return nil, p.readErr
	case p.Live:
		return nil, fmt.Errorf("a pod named %s %w", p.Name, ErrNameInUse)
	default:
		return p.readSaved()
	}
}

func (p *Pod) readSaved() (*Saved, error) {
	name := p.recordFile(resumeFile)
	text, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) {
		name = p.recordFile(stoppedFile)
		text, err = os.ReadFile(name)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrNotSaved
	}
	if err != nil {
		return nil, err
	}
	saved := &Saved{}
	err = json.Unmarshal(text, saved)
	if saved.Version > savedVersion {
		return nil, fmt.Errorf("%s %w (format %d); use that one", name, errNewerFormat, saved.Version)
	}
	if err != nil || saved.Version < 1 || len(saved.Files)+len(saved.Command) == 0 {
		return nil, fmt.Errorf("%s is damaged; `podinit run` starts the pod anew", name)
	}
	return saved, nil
}

// cancelResume keeps `resume` from bringing the pod back, however it then ends.
func (p *Pod) cancelResume() error {
	err := os.Rename(p.recordFile(resumeFile), p.recordFile(stoppedFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return atomicfile.SyncDir(p.File(api.RecordDir))
}

// Interrupted reports whether `resume` is to bring the pod back. That is so if it was saved,
// no command has stopped it, and it has been lost or ended by a signal, as at a shutdown.
func (p *Pod) Interrupted() bool {
	if p.Live || unix.Access(p.recordFile(resumeFile), unix.F_OK) != nil {
		return false
	}
	end, _, err := p.recorded()
	if err != nil {
		// The attempt to start it says what is wrong.
		return !errors.Is(err, ErrRemoved)
	}
	reason := end.Status.Reason
	return reason == ReasonLost || reason == policy.ReasonStopped && !end.Status.StopRequested
}

// awaitsResume reports whether the pod was interrupted in an earlier boot, and so is no garbage.
func (p *Pod) awaitsResume() bool {
	if !p.Interrupted() {
		return false
	}
	// A search spares the core the code of readSaved.
	text, _ := os.ReadFile(p.recordFile(resumeFile))
	return !bytes.Contains(text, []byte(`"boot":"`+BootID()+`"`))
}

// AnySaved reports whether any pod under root can be started again.
func AnySaved(root string) bool {
	entries, _ := os.ReadDir(podsDir(root))
	for _, entry := range entries {
		p := Pod{Name: entry.Name(), root: root}
		if unix.Access(p.recordFile(resumeFile), unix.F_OK) == nil {
			return true
		}
		if unix.Access(p.recordFile(stoppedFile), unix.F_OK) == nil {
			return true
		}
	}
	return false
}

// HeldImages maps the id of each image that a saved pod needs to the words that name the pod.
func HeldImages(root string) (map[string]string, error) {
	all, err := directories(root)
	if err != nil {
		return nil, err
	}
	held := map[string]string{}
	for _, p := range all {
		saved, err := p.readSaved()
		if errors.Is(err, errNewerFormat) {
			return nil, fmt.Errorf("cannot tell which images pod %s needs: %w", p.Name, err)
		}
		if err != nil {
			continue
		}
		holder := "pod " + p.Name + ", until `podinit rm` removes that"
		if p.Live {
			holder = "a running pod"
		}
		for _, image := range saved.Images {
			if image != nil {
				held[image.ID] = holder
			}
		}
	}
	return held, nil
}
