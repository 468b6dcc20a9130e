package commands

import (
	"fmt"
	"strings"

	"podinit/manifest"
	"podinit/stage0/pods"
)

// replicatedApp finds the pod that `scale POD/APP` names, or the only pod for a bare APP that has replicas there.
// It returns nil for any other operands, which may name a workload.
func (s *Session) replicatedApp(operands []string) (pod *pods.Pod, app string) {
	if len(operands) != 1 {
		return nil, ""
	}
	found, _, member, err := s.findNamesakes(operands[0])
	switch {
	case err != nil:
	case found.count() == 1 && len(found.pods) == 1 && member != "":
		return found.pods[0], member
	case found.count() == 0 && !strings.Contains(operands[0], "/"):
		if t, err := s.findTarget(manifest.ReplicaName(operands[0], 0), lookup{}); err == nil && t.member != "" {
			return t.pod, operands[0]
		}
	}
	return nil, ""
}

func scaleApp(pod *pods.Pod, app, count string) error {
	replicas, err := parseCount(count)
	if err != nil {
		return err
	}
	if err := pod.Scale(app, replicas); err != nil {
		return fmt.Errorf("scale %s/%s: %w", pod.Name, app, err)
	}
	return nil
}
