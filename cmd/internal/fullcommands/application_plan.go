package fullcommands

import (
	"errors"
	"strings"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/plan"
	"podinit/manifest"
)

// plannedApplication is what `plan -o json` prints of one namespace.
type plannedApplication struct {
	Namespace string            `json:"namespace"`
	Workloads []plannedWorkload `json:"workloads,omitempty"`
	Pods      []*manifest.Pod   `json:"pods,omitempty"`
	manifest.Networking
	Objects []string `json:"objects,omitempty"`
	Ignored []string `json:"ignored,omitempty"`
}

type plannedWorkload struct {
	*manifest.Workload
	// Pod is a sample of its pods.
	Pod *manifest.Pod `json:"pod"`
}

// planApplications describes every pod and workload of the files, and what goes with them.
func planApplications(s *commands.Session, r *commands.ManifestRequest) error {
	opts, optionsErr := s.ManifestOptions(r)
	operator, operatorErr := s.Operator()
	if err := errors.Join(optionsErr, operatorErr); err != nil {
		return err
	}
	opts.Workloads, opts.Admit = true, operator.Admit
	l, err := load(s, &loadRequest{ManifestRequest: r, options: opts, usesApplied: true})
	l.warn(s)
	if err != nil {
		return err
	}
	var all struct {
		Applications []plannedApplication `json:"applications"`
	}
	var pages []string
	describe := func(pod *manifest.Pod) *manifest.Pod {
		pod = pod.Redacted()
		pages = append(pages, plan.Describe(pod, storedImages(s, pod)))
		return pod
	}
	for _, app := range l.applications {
		planned := plannedApplication{Namespace: app.Namespace, Networking: app.Networking, Ignored: app.Ignored}
		pages = append(pages, plan.DescribeApplication(app))
		for _, w := range app.Workloads {
			planned.Workloads = append(planned.Workloads, plannedWorkload{w, describe(w.Sample())})
		}
		for _, pod := range app.Pods {
			planned.Pods = append(planned.Pods, describe(pod.Pod))
		}
		for _, o := range app.Objects {
			planned.Objects = append(planned.Objects, o.String())
		}
		all.Applications = append(all.Applications, planned)
	}
	return s.Write(all, strings.Join(pages, "\n"))
}

// ValidateApplication checks files together, as `apply` would, but reads no state. It returns their names.
func (Commands) ValidateApplication(
	s *commands.Session, r *commands.ManifestRequest, opts manifest.Options,
) (files []string, warnings manifest.Problems, err error) {
	opts.Workloads, opts.Validating = true, true
	l, err := load(s, &loadRequest{ManifestRequest: r, options: opts})
	if l == nil {
		return nil, nil, err
	}
	return l.files, l.warnings, err
}
