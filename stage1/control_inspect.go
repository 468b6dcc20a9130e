package stage1

import (
	"encoding/json"
	"slices"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/manifest"
)

// answerInspect gives the manifest that the pod runs, without its secrets, and the pids of its apps.
func (c *controlServer) answerInspect(e *control.Exchange) {
	var shown *manifest.Pod
	inspection := api.Inspection{Pids: map[string]int{}}
	c.onLoop(func() {
		shown = c.roster.Load().spec.Redacted()
		now := c.snapshot()
		status := now.describe().Status
		for _, spec := range shown.Apps {
			a := c.appNamed(spec.Name)
			if a == nil {
				continue
			}
			hideSecretSubPaths(a, spec)
			// Only the policy's word that an app runs makes its process safe to read.
			if apps := status.Apps(spec.Name); len(apps) == 1 && apps[0].State.Running != nil && a.current != nil {
				inspection.Pids[spec.Name] = a.current.process.Pid()
			}
		}
	})
	for i, volume := range shown.Volumes {
		if volume.Files != nil {
			shown.Volumes[i].Files = withoutContents(volume.Files)
		}
	}
	// These types always encode.
	inspection.Manifest, _ = json.Marshal(shown)
	text, _ := json.Marshal(inspection)
	e.JSON(text)
}

// hideSecretSubPaths does what Redacted cannot here, since PID 1 gets each subPath only as it was expanded.
func hideSecretSubPaths(a *app, shown *manifest.App) {
	for i, mount := range shown.VolumeMounts {
		if a.holdsSecret(mount.SubPath) {
			shown.VolumeMounts[i].SubPath = "(secret)"
		}
	}
}

// withoutContents keeps the answer, and so PID 1, small.
func withoutContents(files *manifest.Files) *manifest.Files {
	items := slices.Clone(files.Items)
	for i := range items {
		items[i].Content = nil
	}
	return &manifest.Files{Items: items}
}
