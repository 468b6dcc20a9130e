package manifest

import (
	"cmp"
	"maps"
	"slices"
)

const redactedText = "(secret)"

// Redacted returns a copy to show, not to run. It has no secret, nothing made
// from one and no internal field, and it leaves out a default that an image may
// replace, so its JSON is a native manifest.
func (p *Pod) Redacted() *Pod {
	shown := *p
	shown.UID, shown.AppcManifest = "", nil
	shown.Container, shown.Attachments, shown.NoServiceLinks = nil, nil, false
	// The annotation has been compiled, and may hold secret variables.
	shown.Annotations = maps.Clone(p.Annotations)
	delete(shown.Annotations, SpecAnnotation)
	shown.Volumes = slices.Clone(p.Volumes)
	for i, volume := range p.Volumes {
		if volume.Files != nil {
			shown.Volumes[i].Files = volume.Files.redacted()
		}
	}
	shown.OnEvent = slices.Clone(p.OnEvent)
	for i := range shown.OnEvent {
		shown.OnEvent[i].Runner = ""
	}
	shown.Apps = slices.DeleteFunc(slices.Clone(p.Apps), func(a *App) bool { return a.IsRunner })
	for i, app := range shown.Apps {
		shown.Apps[i] = app.Redacted()
	}
	return &shown
}

func (f *Files) redacted() *Files {
	items := slices.Clone(f.Items)
	for i := range items {
		if items[i].Secret {
			items[i].Content = []byte(redactedText)
		}
	}
	return &Files{Items: items}
}

// Redacted returns a copy of the app with no secret in it. What refers to a secret variable is held unexpanded, so it
// needs no change.
func (a *App) Redacted() *App {
	shown := *a
	shown.Resolved, shown.Inherited, shown.Zone = nil, nil, nil
	shown.ReplicaOf, shown.Dormant = "", false
	if a.stopSignalProvisional {
		shown.Lifecycle.StopSignal = ""
	}
	shown.Env = slices.Clone(a.Env)
	for i := range shown.Env {
		if shown.Env[i].Secret && shown.Env[i].Default != nil {
			shown.Env[i].Default = new(Literal(redactedText))
		} else if shown.Env[i].Secret {
			shown.Env[i].Value = redactedText
		}
	}
	shown.VolumeMounts = slices.Clone(a.VolumeMounts)
	for i, mount := range a.VolumeMounts {
		shown.VolumeMounts[i].SubPath = cmp.Or(mount.shownSubPath, mount.SubPath)
	}
	return &shown
}

// ShowSubPathAs gives the text that Redacted shows in place of a SubPath that was made from a secret.
func (m *VolumeMount) ShowSubPathAs(text string) { m.shownSubPath = text }
