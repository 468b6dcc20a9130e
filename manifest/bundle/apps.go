package bundle

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// Expand replaces each app's `bundle` with the fields that it stands
// for, and returns the irrelevant ones. The app's own fields win.
func Expand(f *document.Findings, in *format.Input, pod document.Place, apps []document.Place, lenient bool) []string {
	var irrelevant []string
	volumeCount, bundles, budget := 0, 0, manifest.MaxFileBytes
	apps = appendInlineApps(apps, pod.Field("groups"))
	added := pod.Made(document.Map, "")
	for _, app := range apps {
		at := app.Field("bundle")
		if !at.Written() || f.Full() {
			continue
		}
		app.Node.Lookup("bundle").Foreign = true
		config := openBundle(document.NewDecoder(f), in, app, &budget)
		if config == nil {
			f.Silence(at)
			continue
		}
		bundles++
		r := read(f, config, lenient, &volumeCount)
		format.Underlay(app, r.app)
		format.Underlay(document.Place{Node: r.pod}, added)
		added = r.pod
		namespaces := r.config.Field("linux").Field("namespaces")
		for _, podWide := range []document.Place{r.config.Field("hostname"), namespaces} {
			if podWide.Written() {
				r.MarkIrrelevant(podWide)
			}
		}
		for _, path := range r.Irrelevant {
			irrelevant = append(irrelevant, config.File+" "+path)
		}
	}
	if bundles > 0 && bundles == len(apps) {
		added.Child("securityContext", document.Map, pod.Field("securityContext")).
			With("supplementalGroupsPolicy", document.String, string(manifest.StrictGroups))
	}
	format.Underlay(pod, added)
	return irrelevant
}

func appendInlineApps(apps []document.Place, members document.Place) []document.Place {
	for _, member := range members.Items() {
		if member.Node.Has("members") {
			apps = appendInlineApps(apps, member.Field("members"))
		} else if member.Node.Kind == document.Map {
			apps = append(apps, member)
		}
	}
	return apps
}

// openBundle reads the config.json of an app's bundle, and takes its size from the budget. It returns nil once it has
// reported why it cannot.
func openBundle(d *document.Decoder, in *format.Input, app document.Place, budget *int) *format.Input {
	at := app.Field("bundle")
	manifest.CheckHostSidePath(d.Findings, at)
	if d.AtMostOneOf(app, "bundle", "image", "rootfs") > 1 || !d.Expect(at, document.String, "a directory's path") ||
		d.Silenced(at) {
		return nil
	}
	source := manifest.Source{File: filepath.Join(at.Text(), "config.json"), Dir: filepath.Clean(at.Text())}
	if !filepath.IsAbs(source.Dir) {
		source.File, source.Dir = filepath.Join(filepath.Dir(in.File), source.File), filepath.Join(in.Dir, source.Dir)
	}
	var err error
	if source.Text, err = readRegularFile(filepath.Join(source.Dir, "config.json"), *budget); err != nil {
		d.Errorf(at, "cannot read %s: %v", source.File, cmp.Or(errors.Unwrap(err), err))
		return nil
	}
	*budget -= len(source.Text)
	switch config := format.Parse(source); {
	case !config.IsOneMap():
		d.Add(config.Findings)
	case !IsConfig(config):
		d.Errorf(at, "%s has no `ociVersion`, so it is not the configuration of an OCI bundle", source.File)
	default:
		return config
	}
	return nil
}

func readRegularFile(name string, most int) ([]byte, error) {
	switch info, err := os.Stat(name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > int64(most):
		return nil, errors.New("the configurations of a pod's bundles come to more than 4 MiB")
	}
	return os.ReadFile(name)
}
