package manifest

// Template is what a workload's pods are made from: the files as they were written, and the flags that shape a pod.
// workloads.Compile turns it into pods. Its JSON is stored, and holds secrets.
type Template struct {
	Name  string   `json:"name"`
	Files []Source `json:"files"`
	// File and Object number the workload among them.
	File   int           `json:"file"`
	Object int           `json:"object"`
	Flags  TemplateFlags `json:"flags"`
	// Namespace is that of -n, if it was given.
	Namespace string `json:"namespace,omitempty"`
	// Images are keyed as for UseImages.
	Images map[string]*Image `json:"images,omitempty"`
	// RestartedAt is the time of the last `rollout restart`, if any.
	RestartedAt string `json:"restartedAt,omitempty"`
	// Compose takes the place of Files for a Compose service.
	Compose *ComposeTemplate `json:"compose,omitempty"`
}

// TemplateFlags are the Options that shape a pod.
type TemplateFlags struct {
	Lenient     bool       `json:"lenient,omitempty"`
	ExitPolicy  ExitPolicy `json:"exitPolicy,omitempty"`
	MaxRestarts *int       `json:"maxRestarts,omitempty"`
	MaxBackoff  *Seconds   `json:"maxBackoff,omitempty"`
	Grace       *Seconds   `json:"grace,omitempty"`
	HostNetwork *bool      `json:"hostNetwork,omitempty"`
	Env         Env        `json:"env,omitempty"`
	Profiles    []string   `json:"profiles,omitempty"`
}

// TemplateFlagsOf returns those among the options.
func TemplateFlagsOf(opts *Options) TemplateFlags {
	return TemplateFlags{
		Lenient:     opts.Lenient,
		ExitPolicy:  opts.ExitPolicy,
		MaxRestarts: opts.MaxRestarts,
		MaxBackoff:  opts.MaxBackoff,
		Grace:       opts.Grace,
		HostNetwork: opts.HostNetwork,
		Env:         opts.Env,
		Profiles:    opts.Profiles,
	}
}

// KeepImages has every pod use the images that UseImages gave the sample.
func (t *Template) KeepImages(sample *Pod) { t.Images = sample.UsedImages() }

// WithImages returns a copy of the template that shares its files and has other images.
func (t *Template) WithImages(images map[string]*Image) *Template {
	twin := *t
	twin.Images = images
	return &twin
}
