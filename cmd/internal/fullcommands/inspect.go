package fullcommands

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/view"
	"podinit/internal/api"
	"podinit/manifest"
	"podinit/stage0"
	"podinit/stage0/pods"
)

// An inspectedPod is what `inspect` tells of a pod. Pids are those of the host.
type inspectedPod struct {
	Kind      string              `json:"kind"`
	Name      string              `json:"name"`
	Namespace string              `json:"namespace"`
	Phase     string              `json:"phase"`
	Directory string              `json:"directory"`
	Pid       int                 `json:"pid,omitempty"`
	Addresses []string            `json:"addresses,omitempty"`
	Ports     []api.PublishedPort `json:"ports,omitempty"`
	Apps      []inspectedApp      `json:"apps"`
	// Manifest is missing for a pod that has ended and cannot be started again.
	Manifest json.RawMessage `json:"manifest,omitempty"`
}

type inspectedApp struct {
	Name    string           `json:"name"`
	Image   string           `json:"image,omitempty"`
	ImageID string           `json:"imageID,omitempty"`
	State   api.State        `json:"state"`
	Pid     int              `json:"pid,omitempty"`
	Mounts  []inspectedMount `json:"mounts,omitempty"`
}

type inspectedMount struct {
	Path   string `json:"path"`
	Volume string `json:"volume"`
	// Type is the field that the volume has in a manifest. Source is on the host, for a claim or a hostPath.
	Type     string `json:"type"`
	Source   string `json:"source,omitempty"`
	SubPath  string `json:"subPath,omitempty"`
	ReadOnly bool   `json:"readOnly"`
}

// An inspectedWorkload is what `inspect` tells of a workload.
type inspectedWorkload struct {
	Kind      string   `json:"kind"`
	Name      string   `json:"name"`
	Namespace string   `json:"namespace"`
	Phase     string   `json:"phase"`
	Ports     []string `json:"ports,omitempty"`
	// ImageIDs are keyed as the template names its images.
	ImageIDs map[string]string  `json:"imageIDs,omitempty"`
	Workload *manifest.Workload `json:"workload"`
	// Manifest is that of the pods which it would now make.
	Manifest *manifest.Pod  `json:"manifest,omitempty"`
	Pods     []inspectedPod `json:"pods"`
}

// Inspect prints what a pod or a workload runs, and where that is on the host.
func (Commands) Inspect(s *commands.Session, t commands.Target) error {
	if w, isWorkload := t.Workload.(target); isWorkload {
		inspected, err := w.inspect(t.Member)
		if err != nil {
			return err
		}
		return writeYAML(s, inspected)
	}
	return writeYAML(s, inspectPod(s, t.Pod, t.Status, t.Member, true))
}

// writeYAML writes a value as JSON if that is asked for, and otherwise as YAML with the same fields.
func writeYAML[T any](s *commands.Session, value T) error {
	if s.WantsJSON() {
		return s.WriteJSON(value)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// A tree of nodes keeps the fields in their order.
	var tree yaml.Node
	if err := yaml.Unmarshal(escapeForYAML(text), &tree); err != nil {
		return err
	}
	clearStyle(&tree)
	encoder := yaml.NewEncoder(s.Stdout)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(&tree), encoder.Close())
}

// escapeForYAML escapes the characters that JSON allows in a string and YAML does not.
func escapeForYAML(text []byte) (escaped []byte) {
	for _, r := range string(text) {
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}

// clearStyle has the encoder write blocks, and quote only where it must.
func clearStyle(node *yaml.Node) {
	node.Style = 0
	for _, child := range node.Content {
		clearStyle(child)
	}
}

func (t target) inspect(member string) (*inspectedWorkload, error) {
	sample, err := t.Sample()
	if err != nil {
		return nil, err
	}
	r, err := t.Peek()
	if r == nil {
		return nil, err
	}
	id := t.Identity()
	inspected := &inspectedWorkload{
		Kind:      r.Kind,
		Name:      id.Name,
		Namespace: id.Namespace,
		Phase:     r.Phase,
		Ports:     r.Ports,
		ImageIDs:  map[string]string{},
		Workload:  t.Manifest(),
		Pods:      []inspectedPod{},
	}
	if sample != nil {
		var apps []string
		for _, app := range sample.Apps {
			apps = append(apps, app.Name)
			if app.Resolved != nil && app.Resolved.ID != "" {
				inspected.ImageIDs[app.Image] = app.Resolved.ID
			}
		}
		if member != "" && !slices.Contains(apps, member) {
			return nil, view.Unknown("app in "+t.Name(), member, apps)
		}
		inspected.Manifest = sample.Redacted()
	}
	for _, key := range t.LivePods() {
		pod := t.pod(key)
		if status, err := pod.Status(); err == nil {
			inspected.Pods = append(inspected.Pods, inspectPod(t.s, pod, status, member, false))
		}
	}
	return inspected, nil
}

func inspectPod(s *commands.Session, pod *pods.Pod, status *api.Pod, member string, withManifest bool) inspectedPod {
	id := view.IdentityOf(status)
	inspected := inspectedPod{
		Kind:      "Pod",
		Name:      id.Name,
		Namespace: id.Namespace,
		Phase:     status.Status.Phase,
		Ports:     status.Status.Ports,
		Apps:      []inspectedApp{},
	}
	inspected.Directory, _ = filepath.Abs(pod.File(""))
	for _, address := range status.Status.PodIPs {
		inspected.Addresses = append(inspected.Addresses, address.IP)
	}
	inner, err := innerView(pod)
	if err != nil {
		s.Report.Warnf("the manifest of %s is not shown: %v", pod.Name, err)
	}
	if pod.Live {
		inspected.Pid = pod.InitPid()
	}
	if withManifest {
		inspected.Manifest = inner.Manifest
	}
	var layout mountLayout
	_ = json.Unmarshal(inner.Manifest, &layout)
	hostPids := hostPidsUnder(inspected.Pid)
	for _, app := range status.Status.Apps(member) {
		inspected.Apps = append(inspected.Apps, inspectedApp{
			Name:    app.Name,
			Image:   app.Image,
			ImageID: app.ImageID,
			State:   app.State,
			Pid:     hostPids[inner.Pids[app.Name]],
			Mounts:  layout.mountsOf(app.Name, s.Root().Path),
		})
	}
	return inspected
}

// innerView asks a live pod what it runs, and of an ended one compiles what was kept.
func innerView(pod *pods.Pod) (api.Inspection, error) {
	if pod.Live {
		inspection, err := pod.Inspect()
		return *cmp.Or(inspection, &api.Inspection{}), err
	}
	saved, err := pod.Saved()
	if errors.Is(err, pods.ErrNotSaved) {
		return api.Inspection{}, nil
	}
	if err != nil {
		return api.Inspection{}, err
	}
	spec, err := compileEnded(pod.Name, saved)
	if err != nil {
		return api.Inspection{}, err
	}
	text, err := json.Marshal(spec.Redacted())
	return api.Inspection{Manifest: text}, err
}

// compileEnded makes the pod that `start` would run, from its images as they were.
func compileEnded(key string, saved *pods.Saved) (*manifest.Pod, error) {
	operator, err := savedOperator(saved)
	if err != nil {
		return nil, err
	}
	network := stage0.NetworkChoice{Name: saved.Network, ByFlag: saved.NetworkByFlag}
	spec, err := compileSaved(key, saved, network.HostNetwork(operator.Network.Name))
	if err != nil {
		return nil, err
	}
	return spec, spec.UseImages(saved.Images)
}

// A mountLayout is the part of a manifest that says what is mounted where.
type mountLayout struct {
	Namespace string
	Apps      []struct {
		Name         string
		VolumeMounts []manifest.VolumeMount
	}
	Volumes []layoutVolume
}

type layoutVolume struct {
	Name                  string
	HostPath              *manifest.HostPath
	PersistentVolumeClaim *manifest.Claim
	Files                 json.RawMessage
}

func (l *mountLayout) mountsOf(app, root string) (mounts []inspectedMount) {
	volumes := map[string]layoutVolume{}
	for _, volume := range l.Volumes {
		volumes[volume.Name] = volume
	}
	for _, candidate := range l.Apps {
		if candidate.Name != app {
			continue
		}
		for _, m := range candidate.VolumeMounts {
			mount := inspectedMount{Path: m.MountPath, Volume: m.Name, SubPath: m.SubPath, ReadOnly: m.ReadOnly}
			switch volume := volumes[m.Name]; {
			case volume.HostPath != nil:
				mount.Type, mount.Source = "hostPath", volume.HostPath.Path
			case volume.PersistentVolumeClaim != nil:
				claim := volume.PersistentVolumeClaim
				mount.Type, mount.ReadOnly = "persistentVolumeClaim", m.ReadOnly || claim.ReadOnly
				mount.Source, _ = filepath.Abs(pods.StoredClaim{Root: root, Namespace: l.Namespace, Name: claim.ClaimName}.Path())
			case volume.Files != nil:
				mount.Type, mount.ReadOnly = "files", true
			default:
				mount.Type = "emptyDir"
			}
			mounts = append(mounts, mount)
		}
	}
	return mounts
}
