package pods

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"podinit/internal/api"
	"podinit/internal/lock"
	"podinit/manifest"
	"podinit/oci"
)

// stateVersion is the version of a pod's directory, and of every file in it.
const stateVersion = 1

// stateFile is locked for as long as the launcher or PID 1 lives.
const stateFile = "state.json"

// lifeByte is the byte of the state file that is locked while the pod lives. It is apart
// from the claim on the file, so that those who only wait for a pod's end
// neither make its name seem to be in use nor wait for the next pod of that name.
func (s State) lifeByte() lock.Byte { return 1 + lock.Byte(s.Life) }

// State is what others need to know of a pod whose PID 1 cannot tell them.
type State struct {
	Version int        `json:"version"`
	Cgroup  oci.Cgroup `json:"cgroup"`
	// Namespace is empty for a pod of an earlier release.
	Namespace string `json:"namespace,omitempty"`
	// Podinit is the version of the program that started the pod, and so of its PID 1. Earlier releases left it out.
	Podinit string `json:"podinit,omitempty"`
	// StartTime is Unix time.
	StartTime int64 `json:"startTime"`
	// Ports are the published ones, as in "8080/tcp".
	Ports  []string `json:"ports,omitempty"`
	Remove bool     `json:"remove,omitempty"`
	// Published has the ports' addresses too.
	Published []api.PublishedPort `json:"published,omitempty"`
	// GraceSeconds is the pod's grace period, for a stop that its PID 1 does not answer.
	GraceSeconds *manifest.Seconds `json:"graceSeconds,omitempty"`
	// Claims are those that the pod uses.
	Claims []ClaimUse `json:"claims,omitempty"`
	// Sandbox is containerd's id for a Pod that the kubelet runs through podinit's shim.
	Sandbox string `json:"sandbox,omitempty"`
	// Life tells pods of one name apart.
	Life int32 `json:"life,omitempty"`
}

// Life tells the pod from others that have had its name.
func (p *Pod) Life() int32 { return p.state.Life }

// IsKubelets reports whether the kubelet runs the pod, or ran it.
func (p *Pod) IsKubelets() bool { return p.state.Sandbox != "" }

var (
	errForeignDir  = errors.New("was not made by podinit, which leaves it alone")
	errNewerFormat = errors.New("was made by a newer podinit")
)

// readState reads a state file. It gives the zero state for a pod that has made nothing yet.
// A power cut can leave the file empty or full of zeros too, but then there is a record beside
// it. Any other text that is no state is somebody else's file.
func readState(file *os.File) (s State, err error) {
	dir := filepath.Dir(file.Name())
	text, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
	if err != nil {
		return State{}, err
	}
	parsed := json.Unmarshal(text, &s) == nil
	switch {
	case parsed && s.Version > stateVersion:
		return s, fmt.Errorf("%s %w (format %d); use that one", dir, errNewerFormat, s.Version)
	case parsed && s.Version > 0 && bytes.Contains(text, []byte(`"cgroup"`)):
		return s, nil
	}
	if record, err := os.Stat(filepath.Join(dir, api.RecordDir)); err == nil {
		return stateOfRecord(record), nil
	}
	if len(bytes.Trim(text, "\x00")) > 0 {
		return State{}, fmt.Errorf("%s %w", dir, errForeignDir)
	}
	return State{}, nil
}

// stateOfRecord stands in for the state of an ended pod of which only the record is left.
func stateOfRecord(record os.FileInfo) State {
	return State{Version: stateVersion, StartTime: record.ModTime().Unix()}
}
