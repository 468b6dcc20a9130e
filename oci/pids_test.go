package oci

import (
	"testing"

	"podinit/manifest"
)

func TestDefaultPids(t *testing.T) {
	const kernelTasks = 10000
	for _, c := range []struct {
		name string
		pod  manifest.Quantity
		apps []manifest.Quantity
		want int64
	}{
		{"nothing is stated", "", []manifest.Quantity{"", ""}, 1500},
		{"the pod's limit replaces it", "5000", []manifest.Quantity{""}, 0},
		{"every app has its own", "", []manifest.Quantity{"5000", "9"}, 0},
		{"an app's own is added", "", []manifest.Quantity{"5000", ""}, 6500},
		{"it stays within the kernel's", "", []manifest.Quantity{"4000000", ""}, kernelTasks},
	} {
		pod := &manifest.Pod{}
		pod.Resources.Limits.Pids = c.pod
		for _, limit := range c.apps {
			app := &manifest.App{}
			app.Resources.Limits.Pids = limit
			pod.Apps = append(pod.Apps, app)
		}
		if got := defaultPids(pod, kernelTasks); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}
