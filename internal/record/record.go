// Package record writes how a pod ended. PID 1 does that itself, and the launcher or the
// controller does it for a pod whose PID 1 never began or has crashed.
package record

import (
	"fmt"
	"time"
	"unicode/utf8"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/policy"
)

const (
	// MaxPodMessages is the kubelet's limit, in bytes, on all of a pod's messages together.
	MaxPodMessages = 12 << 10
)

// Failure gives the status and the report of a pod whose PID 1 could give none. name is its key.
func Failure(name, reason string, why error, began time.Time) (status *api.Pod, report string) {
	id := manifest.ParseKey(name)
	status = &api.Pod{
		APIVersion: "v1",
		Kind:       "Pod",
		Metadata:   api.Metadata{Name: id.Name, Namespace: id.Namespace},
		Status: api.Status{
			Phase:     string(policy.Failed),
			Reason:    reason,
			Message:   why.Error(),
			ExitCode:  new(policy.CodeInternal),
			StartTime: began.UTC().Truncate(time.Second),
		},
	}
	return status, fmt.Sprintf("pod %s failed (exit %d): %v\n", name, policy.CodeInternal, why)
}

// TerminationMessage cuts a report to what the kubelet reads, so that its start, the cause, survives.
func TerminationMessage(report string) []byte {
	return []byte(Truncate(report, api.MaxTerminationMessage))
}

// Truncate keeps up to limit bytes of text, and no part of a character.
func Truncate(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	cut := limit
	for cut > max(0, limit-utf8.UTFMax) && !utf8.RuneStart(text[cut]) {
		cut--
	}
	return text[:cut]
}
