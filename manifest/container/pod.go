package container

import (
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// Under containerd's shim the annotation is a tenant's input to a root process, whose work no limit of the Pod's
// counts. So it is held to these.
const (
	// MaxAnnotationBytes bounds its text.
	MaxAnnotationBytes = 32 << 10
	// MaxContainers bounds the apps, and also the groups.
	MaxContainers = 64
	// maxNodes bounds what YAML's aliases can make of the text.
	maxNodes = 16 << 10
	// MinBackoff is the least initialSeconds, and MinPeriod the least time between two probes.
	MinBackoff, MinPeriod manifest.Seconds = 0.1, 0.1
	// MinSteadyBackoff is the least maxSeconds and resetSeconds.
	MinSteadyBackoff manifest.Seconds = 1
)

// The fields that the annotation may have. They are those of policy, probes and hooks.
const (
	budgetFields = " restartPolicy maxRestarts withinSeconds backoff"
	otherNames   = " execPolicy maxRestartTimes maxRestartTimesOnFailure terminationGracePeriodSeconds"
	podFields    = "version apps groups exitPolicy activeDeadlineSeconds holdOnFailure" + budgetFields + otherNames
	appFields    = "name role after onExit onFailure restartPolicyRules significant startupProbe readinessProbe " +
		"livenessProbe lifecycle terminationMessagePolicy" + budgetFields + otherNames
	groupFields = "name members strategy autoShutdown significant restart_strategy max_restarts max_time auto_shutdown" +
		budgetFields
)

// LoadPod compiles the annotation of a whole Pod, whose apps are that Pod's containers. They have no command,
// image or volume, since those are the kubelet's to give. The error is a Problems, with positions in the annotation.
func LoadPod(annotation, podName string) (pod *manifest.Pod, warnings manifest.Problems, err error) {
	r := &reader{
		Compiler:  manifest.NewCompiler(&document.Findings{File: manifest.SpecAnnotation}),
		Container: Container{Annotation: annotation, PodName: podName},
	}
	if len(annotation) > MaxAnnotationBytes {
		start := document.Root(r.File, &document.Node{Position: document.Position{Line: 1, Column: 1}})
		r.Errorf(start, "has %d bytes, and may have %d", len(annotation), MaxAnnotationBytes)
	} else if root, ok := r.parse(); ok {
		r.compileWhole(root)
	}
	if len(r.Errors) > 0 {
		return nil, r.Warnings.Sorted(), r.Errors.Sorted()
	}
	return r.pod, r.Warnings.Sorted(), nil
}

func (r *reader) compileWhole(root document.Place) {
	if budget := maxNodes; !fits(root.Node, &budget) {
		r.Errorf(root, "has more than %d values once its aliases are expanded", maxNodes)
		return
	}
	// This comes before any field is decoded, so that none of the others has an effect, such as reading a file.
	r.refuseOtherFields(root, podFields)
	if len(r.Errors) > 0 {
		return
	}
	p := r.Pod(root)
	r.pod = p
	if !r.Prepare(p, "/", manifest.Options{}) {
		return
	}
	r.addMentionedContainers()
	switch {
	case len(p.Apps) == 0 && len(r.Errors) == 0:
		r.Errorf(root.Field("apps"), "is required: the shim is not told of a Pod's containers, so name them, "+
			"as in `apps: [{name: web}]`")
	case len(p.Apps) > MaxContainers || len(p.Groups) > MaxContainers:
		r.Errorf(root.Field("apps"), "at most %d containers and %[1]d groups can be supervised", MaxContainers)
	}
	for _, app := range p.Apps {
		// The checks want one. It is never run.
		app.Command = []string{app.Name}
	}
	if len(r.Errors) > 0 {
		return
	}
	p.Complete(r.Findings, r.File, manifest.Options{SkipFiles: true}, func() {
		p.Name = manifest.NameFromText(r.PodName)
	})
	if len(r.Errors) == 0 {
		r.checkFloors()
	}
}

// fits reports whether a tree has no more nodes than the budget, which it spends.
func fits(n *document.Node, budget *int) bool {
	*budget--
	return *budget >= 0 &&
		!slices.ContainsFunc(n.Items, func(item *document.Node) bool { return !fits(item, budget) }) &&
		!slices.ContainsFunc(n.Entries, func(e document.Entry) bool { return !fits(e.Value, budget) })
}

// addMentionedContainers makes an app of each name that is only in an `after` or among a group's members.
func (r *reader) addMentionedContainers() {
	p := r.pod
	known := map[string]bool{"": true}
	for _, name := range p.MemberNames() {
		known[name] = true
	}
	add := func(names []string, list document.Place) {
		for i, name := range names {
			if known[name] {
				continue
			}
			known[name] = true
			at := list.Index(i)
			if near := document.Nearest(name, p.MemberNames()); near != "" {
				r.Warnf(at, "%s is taken for another container; did you mean %s?", name, near)
			}
			at.Node = at.Made(document.Map, "").With("name", document.String, name)
			p.Apps = append(p.Apps, manifest.NewApp(name, at))
		}
	}
	if len(p.Apps) > MaxContainers || len(p.Groups) > MaxContainers {
		return
	}
	for _, group := range p.Groups {
		add(group.Members[:min(len(group.Members), 2*MaxContainers+1)], group.At().Field("members"))
	}
	for _, app := range p.Apps {
		if len(p.Apps) <= MaxContainers {
			add(app.After[:min(len(app.After), 2*MaxContainers+1)], app.At().Field("after"))
		}
	}
}

// refuseOtherFields works from a list of what is allowed, so a field that the model gains later is refused.
func (r *reader) refuseOtherFields(owner document.Place, fields string) {
	if !owner.IsMap() {
		return
	}
	allowed := strings.Fields(fields)
	for i := range owner.Node.Entries {
		entry := &owner.Node.Entries[i]
		if slices.Contains(allowed, entry.Key) || strings.HasPrefix(entry.Key, "x-") {
			continue
		}
		message := "cannot be set here: under containerd the annotation holds only policy, probes and hooks"
		if advice := document.DidYouMean(entry.Key, allowed); advice != "" {
			message = "unknown field" + advice
		}
		r.Errorf(document.KeyPlace(owner, entry), "%s", message)
	}
	for _, app := range owner.Field("apps").Items() {
		r.refuseOtherFields(app, appFields)
	}
	for _, group := range owner.Field("groups").Items() {
		r.refuseOtherFields(group, groupFields)
	}
	for _, member := range owner.Field("members").Items() {
		if member.IsMap() && member.Node.Has("members") {
			r.refuseOtherFields(member, groupFields)
		} else {
			r.refuseOtherFields(member, appFields)
		}
	}
}

// checkFloors keeps a Pod from making the shim busy.
func (r *reader) checkFloors() {
	p := r.pod
	r.checkBackoff(p.At())
	for _, app := range p.Apps {
		r.checkBackoff(app.At())
		for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
			if probe, at := app.Probe(kind), app.At().Field(kind.String()+"Probe"); probe != nil {
				r.checkFloor(at.Field("periodSeconds"), probe.PeriodSeconds, MinPeriod)
				r.checkFloor(at.Field("startIntervalSeconds"), probe.StartIntervalSeconds, MinPeriod)
			}
		}
	}
	for _, group := range p.Groups {
		r.checkBackoff(group.At())
	}
}

func (r *reader) checkFloor(at document.Place, value, floor manifest.Seconds) {
	if at.Written() && value < floor {
		r.Errorf(at, "must be at least %g under containerd", float64(floor))
	}
}

// checkBackoff reads the settings as they are written, since an inherited one is reported where it stands.
func (r *reader) checkBackoff(owner document.Place) {
	at := owner.Field("backoff")
	if !at.IsMap() {
		return
	}
	var written manifest.Backoff
	r.Decode(at, &written)
	check := func(field string, value *manifest.Seconds, floor manifest.Seconds) {
		if value != nil {
			r.checkFloor(at.Field(field), *value, floor)
		}
	}
	check("initialSeconds", written.InitialSeconds, MinBackoff)
	check("maxSeconds", written.MaxSeconds, MinSteadyBackoff)
	check("resetSeconds", written.ResetSeconds, MinSteadyBackoff)
}
