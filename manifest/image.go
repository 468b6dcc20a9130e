package manifest

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"podinit/internal/document"
)

// Image is what a pod needs to know of an unpacked image.
type Image struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Layers are directories of the host, top first. With none, the image is the host's root.
	Layers     []string `json:"layers,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Env        []string `json:"env,omitempty"`
	// User is "user" or "user:group".
	User       string `json:"user,omitempty"`
	WorkingDir string `json:"workingDir,omitempty"`
	StopSignal string `json:"stopSignal,omitempty"`
	// Volumes are the paths of the image's VOLUME instructions, as it wrote them.
	Volumes []string `json:"volumes,omitempty"`
	// HealthCheck is nil in App.Resolved, but for a Compose service, so that no other stored template depends on it.
	HealthCheck *HealthCheck `json:"healthCheck,omitempty"`
	// AppcManifest is the image manifest of an ACI.
	AppcManifest []byte `json:"appcManifest,omitempty"`
}

// UseImages settles what apps take from their images, which are keyed by
// App.Image. After it each app's Argv, Environ, WorkingDir, user, stop signal
// and readiness probe are final. The error is a Problems.
func (p *Pod) UseImages(images map[string]*Image) error {
	v := &validator{Findings: &document.Findings{}, pod: p}
	if p.withImages != nil {
		finished := p.withImages(v.Findings, images)
		if len(v.Errors) > 0 {
			return v.Errors.Sorted()
		}
		for i, app := range finished.Apps {
			*p.Apps[i] = *app
		}
	}
	for _, app := range p.Apps {
		switch image := images[app.Image]; {
		case app.Image == "":
		case image == nil:
			v.Errorf(app.at.Field("image"), "image %s was not found", app.Image)
		default:
			v.useImage(app, image)
		}
	}
	if len(v.Errors) > 0 {
		return v.Errors.Sorted()
	}
	return nil
}

// UsedImages returns the images that UseImages gave the apps, with the same keys.
func (p *Pod) UsedImages() map[string]*Image {
	images := map[string]*Image{}
	for _, app := range p.Apps {
		if app.Resolved != nil {
			images[app.Image] = app.Resolved
		}
	}
	return images
}

// useImage gives an app what it leaves to its image, and checks the result.
func (v *validator) useImage(a *App, image *Image) {
	// An `app` section, the pod manifest's or the image's, says all of how to run an appc app.
	if a.at.Node.Has("app") {
		image = &Image{ID: image.ID, Name: image.Name, Layers: image.Layers, AppcManifest: image.AppcManifest}
	}
	if v.pod.Container != nil {
		image = v.pod.Container.overImage(image)
	}
	if check := image.HealthCheck; check != nil {
		if v.pod.TakesHealthCheck(a) {
			a.ReadinessProbe = check.Probe()
			v.checkExecSize(a.at.Field("image"), check.Command)
		}
		// A Compose service's pods are made from the image that its sample has.
		if v.pod.Container == nil {
			image = new(*image)
			image.HealthCheck = nil
		}
	}
	a.Resolved = image
	if argv := a.Argv(); len(argv) == 0 || argv[0] == "" {
		v.Errorf(a.at.Field("command"), "is required, since image %s names no program to run", a.Image)
	} else if v.checkExecSize(a.at.Field("env"), a.Environ()) {
		v.checkExecSize(a.at.FirstOf("command", "args"), argv)
	}
	if a.WorkingDir == "" {
		a.WorkingDir, a.CreateWorkingDir = path.Join("/", image.WorkingDir), true
		v.checkPathInApp(a.at.Field("workingDir"), a.WorkingDir)
	}
	if a.stopSignalProvisional && image.StopSignal != "" {
		signal, err := ParseSignal(image.StopSignal)
		if err != nil {
			v.Errorf(a.at.Field("lifecycle").Field("stopSignal"), "is required, since that of image %s is unusable: %v",
				a.Image, err)
		}
		a.Lifecycle.StopSignal = signal
	}
	a.stopSignalProvisional = false
	if s := &a.SecurityContext; s.RunAsUser == nil && s.User == "" {
		user, group, _ := strings.Cut(image.User, ":")
		s.User, s.Group = user, cmp.Or(s.Group, group)
		// Only to appc does a path stand for its owner.
		if strings.Contains(image.User, "/") {
			v.Errorf(a.at.Field("securityContext").Field("runAsUser"),
				"is required, since image %s has the user %q, which is no account", a.Image, image.User)
		}
	}
	v.checkNonRoot(a)
}

// ImageVolumes lists the paths that the app's image declares as volumes, outer ones first.
func (a *App) ImageVolumes() (paths []string) {
	if a.Resolved == nil {
		return nil
	}
	for _, written := range a.Resolved.Volumes {
		paths = append(paths, path.Join("/", written))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// RereadWithImages has UseImages take the apps from the pod that reread returns. It is for a format in which an image
// says more of an app than Image does.
func (p *Pod) RereadWithImages(reread func(*document.Findings, map[string]*Image) *Pod) {
	p.withImages = reread
}

// FixStopSignal keeps the app's image from replacing the default stop signal.
func (a *App) FixStopSignal() { a.stopSignalProvisional = false }
