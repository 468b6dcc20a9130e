package steward

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/procstat"
	"podinit/stage0/pods"
)

// shutDown has the appliance's pods and controllers stop themselves, each in its own order and time. That is no
// `stop`, so the next boot brings them back.
func (s *steward) shutDown() error {
	s.reporter.Infof("the appliance is stopping")
	const interval, patience = 200 * time.Millisecond, 30 * time.Second
	// A PID 1 that answers keeps its own deadlines.
	began := time.Now()
	for signalSupervisors() && (time.Since(began) < patience || s.anyPodAnswers(patience)) {
		time.Sleep(interval)
	}
	s.flush()
	s.boot.note(endedInOrder, "")
	return WriteResult(s.Result, s.root, 0)
}

func (s *steward) anyPodAnswers(timeout time.Duration) bool {
	answers := s.askPods(func(podLife) time.Duration { return timeout })
	return slices.Contains(slices.Collect(maps.Values(answers)), true)
}

// signalSupervisors sends SIGTERM to the PID 1 of each lone pod and to the parent of each controller, and reports
// whether there was one. They are detached, and so children of the machine's PID 1.
func signalSupervisors() (found bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if stat, err := procstat.Read(pid); err != nil || stat.Parent != 1 {
			continue
		}
		line, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		words := strings.Split(string(line), "\x00")
		if len(words) > 1 && slices.Contains([]string{"pod", "__parent", "__controller"}, words[1]) {
			found = unix.Kill(pid, unix.SIGTERM) == nil || found
			_ = unix.Kill(pid, unix.SIGCONT)
		}
	}
	return found
}

// WriteResult writes that of a machine which has run an application: a list of its pods, and its exit code.
func WriteResult(name, root string, code int) error {
	var result struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Status     struct {
			ExitCode int `json:"exitCode"`
		} `json:"status"`
		Items []*api.Pod `json:"items"`
	}
	result.APIVersion, result.Kind, result.Status.ExitCode, result.Items = "v1", "List", code, []*api.Pod{}
	all, _ := pods.List(root)
	for _, pod := range all {
		if status, err := pod.StatusWithin(time.Second); err == nil {
			result.Items = append(result.Items, status)
		}
	}
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return os.WriteFile(name, append(text, '\n'), 0o600)
}
