package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"podinit/internal/document"
)

// Template makes a workload's pods. It keeps the files as they were written, and
// reads them anew for each pod, since the downward API gives each its own values.
// Its JSON is stored, and holds secrets.
type Template struct {
	Name  string         `json:"name"`
	Files []templateFile `json:"files"`
	// File and Object number the workload among them.
	File   int           `json:"file"`
	Object int           `json:"object"`
	Flags  templateFlags `json:"flags"`
	// Images are keyed as for UseImages.
	Images map[string]*Image `json:"images,omitempty"`

	parse  sync.Once
	inputs []*input
}

type templateFile struct {
	Name string `json:"name"`
	Dir  string `json:"dir"`
	Text []byte `json:"text"`
}

// templateFlags are the Options that shape a pod.
type templateFlags struct {
	Lenient     bool       `json:"lenient,omitempty"`
	ExitPolicy  ExitPolicy `json:"exitPolicy,omitempty"`
	MaxRestarts *int       `json:"maxRestarts,omitempty"`
	MaxBackoff  *Seconds   `json:"maxBackoff,omitempty"`
	Grace       *Seconds   `json:"grace,omitempty"`
	HostNetwork *bool      `json:"hostNetwork,omitempty"`
	Env         Env        `json:"env,omitempty"`
}

// Instance is what tells one pod of a template from the next.
type Instance struct {
	Name string
	// Revision and Hash are those of the template.
	Revision int
	Hash     string
	// Index, and the failures that it has had, are for an Indexed Job.
	Index, Failures int

	uid string
	// fromTemplate is set when the workload was accepted earlier, and only a pod is wanted.
	fromTemplate bool
}

func newTemplate(name string, self *object, all []*input, opts Options) *Template {
	t := &Template{
		Name:   name,
		File:   slices.Index(all, self.in),
		Object: slices.Index(self.in.objects, self),
		Flags: templateFlags{
			opts.Lenient,
			opts.ExitPolicy,
			opts.MaxRestarts,
			opts.MaxBackoff,
			opts.Grace,
			opts.HostNetwork,
			opts.Env,
		},
	}
	for _, in := range all {
		t.Files = append(t.Files, templateFile{in.File, in.Dir, in.Text})
	}
	return t
}

// KeepImages has every pod use the images that UseImages gave the sample.
func (t *Template) KeepImages(sample *Pod) {
	t.Images = map[string]*Image{}
	for _, app := range sample.Apps {
		if app.Resolved != nil {
			t.Images[app.Image] = app.Resolved
		}
	}
}

// Pod makes a pod that is ready to run. It is safe for concurrent use.
func (t *Template) Pod(instance Instance, machine Machine) (*Pod, error) {
	return t.compile(instance, Options{Machine: machine})
}

// Sample makes a pod that is the same each time, whatever the machine has.
func (t *Template) Sample() (*Pod, error) {
	return t.compile(Instance{uid: "sample"}, Options{SkipFiles: true})
}

// Hash changes with all that changes the pods: the template, what it takes from
// ConfigMaps and Secrets, its images and the flags.
func (t *Template) Hash() (string, error) {
	pod, err := t.Sample()
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(pod)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:5]), err
}

func (t *Template) compile(instance Instance, opts Options) (*Pod, error) {
	flags := &t.Flags
	opts.Name, opts.Lenient, opts.ExitPolicy, opts.Env = t.Name, flags.Lenient, flags.ExitPolicy, flags.Env
	opts.MaxRestarts, opts.MaxBackoff, opts.Grace, opts.HostNetwork = flags.MaxRestarts, flags.MaxBackoff, flags.Grace, flags.HostNetwork
	t.parse.Do(func() {
		for _, file := range t.Files {
			t.inputs = append(t.inputs, parse(Source{file.Name, file.Dir, file.Text}, opts))
		}
	})
	if t.File >= len(t.inputs) || t.Object >= len(t.inputs[t.File].objects) ||
		t.inputs[t.File].objects[t.Object].workloadKind() == nil {
		return nil, errors.New("the stored template is damaged; apply the workload again")
	}
	self := t.inputs[t.File].objects[t.Object]
	f := &document.Findings{File: self.in.File}
	instance.fromTemplate = true
	pod := compileWorkload(f, self, t.inputs, opts, instance)
	if len(f.Errors) > 0 {
		return nil, f.Errors.Sorted()
	}
	return pod, pod.UseImages(t.Images)
}

func sameJSON[T any](a, b T) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// Shed drops the parts of a pod that can be large: its apps, its volumes and the
// manifest that it came from. It is for a launcher that has handed the pod to its PID 1.
func (p *Pod) Shed() {
	p.Apps, p.Groups, p.Volumes, p.Annotations = nil, nil, nil, nil
	p.at, p.workload = document.Place{}, nil
}

// SameAs reports whether the template makes the same pods as a stored one. A stored hash
// cannot say that, since a hash changes with the model and the defaults of the podinit
// that computed it. So both templates are compiled here.
func (t *Template) SameAs(stored *Template) bool {
	renewed := &Template{
		Name:   stored.Name,
		Files:  stored.Files,
		File:   stored.File,
		Object: stored.Object,
		Flags:  stored.Flags,
		Images: maps.Clone(stored.Images),
	}
	// An id fixes an image's content, however much of its configuration was stored.
	for name, before := range stored.Images {
		now := t.Images[name]
		if now != nil && now.ID != "" && now.ID == before.ID && slices.Equal(now.Layers, before.Layers) {
			renewed.Images[name] = now
		}
	}
	own, ownErr := t.Hash()
	other, otherErr := renewed.Hash()
	return ownErr == nil && otherErr == nil && own == other
}
