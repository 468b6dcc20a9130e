package stage0

import (
	"podinit/manifest"
	"podinit/stage0/pods"
)

// Pod is a pod under a state root, alive or ended.
type Pod = pods.Pod

// RecordLimits bound what pods store. Zero is the default.
type RecordLimits = pods.Limits

// Pods lists the pods under root, by name.
func Pods(root string) ([]*Pod, error) { return pods.List(root) }

// FindPod looks at one pod, which need not exist.
func FindPod(root, name string) *Pod { return pods.Find(root, name) }

// Collect removes every pod that has ended, and returns the names of those that had a record.
func Collect(root string) (removed []string, err error) { return pods.Collect(root) }

// ErrRemoved means that another command has removed a pod since it was found.
var ErrRemoved = pods.ErrRemoved

// A ClaimUse says how a pod or a workload uses a claim.
type ClaimUse = pods.ClaimUse

// ClaimUses lists the claims that the pod's apps mount, as uses of a holder such as "deployment/db".
func ClaimUses(pod *manifest.Pod, holder string) []ClaimUse { return pods.ClaimUses(pod, holder) }

// CheckClaims refuses uses that conflict with the others, or with those of a live pod.
func CheckClaims(root string, wanted, others []ClaimUse) error {
	return pods.CheckClaims(root, wanted, others)
}
