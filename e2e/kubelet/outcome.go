// Package kubelet holds podinit to the behaviour of the real kubelet. Its test
// runs the pods in testdata/pods and compares their outcomes with those in
// testdata/record, which the command in the record folder took from a kubelet.
package kubelet

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// StopRequest is the line that a pod prints to be stopped from outside.
const StopRequest = "stop this pod"

// NeedsMachine reports whether a pod shows what depends on the kernel or on cgroup v2. Such a pod is
// recorded and compared in a virtual machine, and every other in namespaces of this one.
func NeedsMachine(name string) bool { return strings.HasPrefix(name, "node-") }

// Outcome is what came of one pod.
type Outcome struct {
	RecordedWith string      `yaml:"recordedWith,omitempty"`
	Phase        string      `yaml:"phase"`
	Reason       string      `yaml:"reason,omitempty"`
	Message      string      `yaml:"message,omitempty"`
	QOSClass     string      `yaml:"qosClass"`
	Containers   []Container `yaml:"containers"`
}

// Container is what came of one container. Its output is that of all its runs.
type Container struct {
	Name         string `yaml:"name"`
	RestartCount int    `yaml:"restartCount"`
	State        State  `yaml:"state"`
	LastState    State  `yaml:"lastState,omitempty"`
	Stdout       string `yaml:"stdout,omitempty"`
	Stderr       string `yaml:"stderr,omitempty"`
}

// State is a Kubernetes ContainerState without its times and ids.
type State struct {
	Waiting    *Waiting    `json:"waiting"    yaml:"waiting,omitempty"`
	Running    *struct{}   `json:"running"    yaml:"running,omitempty"`
	Terminated *Terminated `json:"terminated" yaml:"terminated,omitempty"`
}

// Waiting is the state of a container that has yet to start.
type Waiting struct {
	Reason  string `json:"reason"  yaml:"reason"`
	Message string `json:"message" yaml:"message,omitempty"`
}

// Terminated is the end of one run.
type Terminated struct {
	ExitCode int    `json:"exitCode" yaml:"exitCode"`
	Reason   string `json:"reason"   yaml:"reason,omitempty"`
	Message  string `json:"message"  yaml:"message,omitempty"`
}

// Pod is the part of a Kubernetes Pod that an Outcome is made from. The
// kubelet and podinit both report one.
type Pod struct {
	Status struct {
		Phase                 string            `json:"phase"`
		Reason                string            `json:"reason"`
		Message               string            `json:"message"`
		QOSClass              string            `json:"qosClass"`
		InitContainerStatuses []containerStatus `json:"initContainerStatuses"`
		ContainerStatuses     []containerStatus `json:"containerStatuses"`
	} `json:"status"`
}

type containerStatus struct {
	Name         string `json:"name"`
	RestartCount int    `json:"restartCount"`
	State        State  `json:"state"`
	LastState    State  `json:"lastState"`
}

// Line is one line of a container's output, or a piece of one.
type Line struct {
	Container string `json:"app"`
	Stream    string `json:"stream"`
	Text      string `json:"message"`
	Partial   bool   `json:"partial"`
}

// Outcome joins the pod's status with its output.
func (p Pod) Outcome(output []Line) Outcome {
	outcome := Outcome{
		Phase:    p.Status.Phase,
		Reason:   p.Status.Reason,
		Message:  p.Status.Message,
		QOSClass: p.Status.QOSClass,
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		outcome.Containers = append(outcome.Containers, Container{
			Name: status.Name, RestartCount: status.RestartCount, State: status.State, LastState: status.LastState,
			Stdout: joinLines(output, status.Name, "stdout"), Stderr: joinLines(output, status.Name, "stderr"),
		})
	}
	return outcome
}

func joinLines(output []Line, container, stream string) string {
	var text strings.Builder
	for _, line := range output {
		if line.Container != container || line.Stream != stream {
			continue
		}
		text.WriteString(line.Text)
		if !line.Partial {
			text.WriteByte('\n')
		}
	}
	return text.String()
}

// Encode gives the outcome as the text of a record.
func (o Outcome) Encode() ([]byte, error) {
	text := bytes.NewBufferString("# Written by scripts/kubelet/record.sh. Do not edit.\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := encoder.Encode(o); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}

// Names lists the pods, or the records, in dir.
func Names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if name, isYAML := strings.CutSuffix(entry.Name(), ".yaml"); isYAML {
			names = append(names, name)
		}
	}
	return names, err
}

// File is the path of the pod, or the record, with that name in dir.
func File(dir, name string) string {
	return filepath.Join(dir, name+".yaml")
}
