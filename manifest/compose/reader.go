package compose

import (
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/compose/project"
	"podinit/manifest/internal/format"
)

// extensionKey holds podinit's own fields, on a service or, for all of them, on the project.
const extensionKey = "x-podinit"

// A filter holds a project to the table of verdicts.
type filter struct{ *format.Filter }

func newFilter(f *document.Findings, lenient bool) filter {
	return filter{format.NewFilter(f, Fields(), lenient)}
}

// apply filters the map at a place, with the maps that stand under the user's names in it.
func (f filter) apply(at document.Place, section string) {
	f.dropExtensions(at, section)
	f.Walk(at, section)
	for _, e := range entries(at) {
		if inner := namedSections(section)[e.key]; inner != "" {
			for _, named := range entries(e.at) {
				f.apply(named.at, inner)
			}
		}
	}
}

// dropExtensions removes the keys that start with x-, wherever they are not the user's names.
func (f filter) dropExtensions(at document.Place, section string) {
	for _, item := range at.Items() {
		f.dropExtensions(item, section)
	}
	if !at.IsMap() {
		return
	}
	at.Node.RemoveExtensions()
	for _, e := range entries(at) {
		if _, inner := f.Table.Section(section).Find(e.key); inner != "" {
			f.dropExtensions(e.at, inner)
		}
	}
}

// An entry is a key of a map, with the place of its value.
type entry struct {
	key string
	at  document.Place
}

func entries(at document.Place) (all []entry) {
	if !at.IsMap() {
		return nil
	}
	for i, e := range at.Node.Entries {
		all = append(all, entry{e.Key, at.Index(i)})
	}
	return all
}

func isTrue(at document.Place) bool  { return at.Text() == "true" }
func isFalse(at document.Place) bool { return at.Text() == "false" }

// A reader compiles a loaded project.
type reader struct {
	filter
	opts manifest.Options
	root document.Place
	// name is the project's, as Compose has it, and dir is its directory.
	name, dir string
	result    *Project
	// workloads has the service of each workload's name, and claims the volume of each claim's.
	workloads, claims map[string]string
}

func readProject(f *document.Findings, reply *project.Reply, opts manifest.Options) *Project {
	namespace := manifest.NameFromText(reply.Name)
	r := &reader{
		filter:    newFilter(f, opts.Lenient),
		opts:      opts,
		root:      reply.Model.Place(),
		name:      reply.Name,
		dir:       reply.Dir,
		result:    &Project{Application: &manifest.Application{Namespace: namespace, Project: namespace}},
		workloads: map[string]string{},
		claims:    map[string]string{},
	}
	r.opts.Namespace = namespace
	if opts.Name != "" {
		f.Errorf(r.root, "--name is not for a Compose file; -n names the project")
	}
	for _, name := range reply.Inactive {
		r.result.Inactive = append(r.result.Inactive, manifest.NameFromText(name))
	}
	services := entries(r.root.Field("services"))
	if len(services) == 0 && len(reply.Inactive) == 0 {
		f.Errorf(r.root.Field("services"), "is required, with at least one service")
	}
	common := r.root.Take(extensionKey)
	var all []*service
	for _, e := range services {
		all = append(all, r.newService(e, common))
	}
	r.apply(r.root, "project")
	for _, e := range entries(r.root.Field("volumes")) {
		if !isTrue(e.at.Field("external")) {
			r.result.Claims = append(r.result.Claims, r.claimOf(e.key))
		}
	}
	for _, s := range all {
		if !f.Full() {
			s.read()
		}
	}
	r.checkPorts()
	if opts.Admit != nil && len(f.Errors) == 0 {
		for _, w := range r.result.Workloads {
			if err := opts.Admit(w.Sample()); err != nil {
				for line := range strings.SplitSeq(err.Error(), "\n") {
					f.Errorf(w.At(), "%s", line)
				}
			}
		}
	}
	return r.result
}

// workloadName gives the workload of a service its name, which has none of the capitals, dots and underscores that a
// service's may.
func (r *reader) workloadName(service entry) string {
	name := manifest.NameFromText(service.key)
	if other, taken := r.workloads[name]; taken {
		r.Errorf(service.at, "podinit would call both this service and %q %s; rename one", other, name)
	}
	r.workloads[name] = service.key
	return name
}

// podPrefix returns what a workload's pods are named after. That is its own name, unless another service has the
// name that one of the pods would get.
func (r *reader) podPrefix(workload string) string {
	prefix := workload
	for range len(r.workloads) {
		clashes := false
		for other := range r.workloads {
			number, found := strings.CutPrefix(other, prefix+"-")
			_, err := strconv.Atoi(number)
			clashes = clashes || found && err == nil
		}
		if !clashes {
			break
		}
		prefix += "-c"
	}
	return prefix
}

// irrelevantTo lists the fields of a service that the user wrote, and that mean nothing on one machine.
func (r *reader) irrelevantTo(at document.Place) []string {
	return slices.Compact(slices.DeleteFunc(slices.Clone(r.Irrelevant), func(path string) bool {
		// The loader gives each port a mode.
		return !strings.HasPrefix(path, at.Path()+".") || strings.Contains(path, ".ports")
	}))
}
