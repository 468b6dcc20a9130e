package oci

import "podinit/manifest"

// CheckHost refuses a pod for all that Inspect would, with no launcher at hand.
func CheckHost(pod *manifest.Pod, engine Engine, confinement Confinement) error {
	_, err := (&Prealloc{mounts: readMounts}).Inspect(pod, engine, confinement, pod.Name)
	return err
}
