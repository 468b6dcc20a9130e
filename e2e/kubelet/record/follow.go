package main

import (
	"errors"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"podinit/e2e/kubelet"
)

const (
	// The kubelet may go on editing the status of a pod that has ended.
	settledAfter = 2 * time.Second
	// A pod whose name has this prefix never starts.
	stuckPrefix = "stuck-"
	stuckAfter  = 10 * time.Second
)

// follow runs a pod until it has ended or is stuck, and deletes it if it asks to be stopped.
func follow(c cluster, name, manifest string) (outcome kubelet.Outcome, err error) {
	podPath, err := c.start(name, manifest)
	if err != nil {
		return outcome, err
	}
	logs := newPodLogs(path.Base(podPath))
	defer logs.close()
	changed, deleted := time.Now(), false
	err = poll("the pod to end", func() (bool, error) {
		pod, podErr := c.status(podPath)
		output, err := logs.read()
		if err = errors.Join(podErr, err); err != nil {
			return false, err
		}
		if now := pod.Outcome(output); !reflect.DeepEqual(now, outcome) {
			outcome, changed = now, time.Now()
		}
		if !deleted && slices.ContainsFunc(outcome.Containers, asksToBeStopped) {
			deleted = true
			err = c.stop(podPath)
		}
		if strings.HasPrefix(name, stuckPrefix) {
			return time.Since(changed) > stuckAfter, err
		}
		return hasEnded(outcome) && time.Since(changed) > settledAfter, err
	})
	return outcome, err
}

func isRunning(c kubelet.Container) bool { return c.State.Running != nil }

func asksToBeStopped(c kubelet.Container) bool {
	return isRunning(c) && strings.Contains(c.Stdout, kubelet.StopRequest+"\n")
}

func hasEnded(o kubelet.Outcome) bool {
	return (o.Phase == "Succeeded" || o.Phase == "Failed") && !slices.ContainsFunc(o.Containers, isRunning)
}
