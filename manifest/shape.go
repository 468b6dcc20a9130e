package manifest

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
)

// This file turns the apps that a manifest writes into those that its pod has. Some are off, some have several copies,
// and the command line and the event handlers add others.

// MaxReplicas bounds the copies of one app.
const MaxReplicas = 1000

// checkShape checks the fields that shape reads.
func (v *validator) checkShape(a *App) {
	for i, profile := range a.Profiles {
		if profile == "" || profile == "*" || strings.ContainsAny(profile, ", ") {
			v.Errorf(a.at.Field("profiles").Index(i), "%q is not a profile's name; write one word for each item", profile)
		}
	}
	if a.Replicas == nil {
		return
	}
	switch at := a.at.Field("replicas"); {
	case *a.Replicas > MaxReplicas:
		v.Errorf(at, "must be at most %d", MaxReplicas)
	case a.Role != Main:
		v.Errorf(at, "is only for a main app; remove `role`")
	case len(ReplicaName(a.Name, MaxReplicas-1)) > MaxNameLength:
		v.Errorf(at, "leaves no room for a number after the app's name; shorten that")
	case slices.ContainsFunc(a.Ports, func(port Port) bool { return port.HostPort != 0 || port.SocketActivated }):
		v.Errorf(at, "cannot be used with a port that has `hostPort` or `socketActivated`, which only one copy could have")
	}
	for _, name := range v.pod.MemberNames() {
		if _, taken := ReplicaIndex(a.Name, name); taken {
			v.Errorf(a.at.Field("replicas"), "would name a copy %q, which is another's name; rename one", name)
		}
	}
}

// ReplicaName names a copy of an app.
func ReplicaName(app string, index int) string { return app + "-" + strconv.Itoa(index) }

// ReplicaIndex is the reverse of ReplicaName.
func ReplicaIndex(app, name string) (index int, isCopy bool) {
	index, err := strconv.Atoi(strings.TrimPrefix(name, app+"-"))
	return index, err == nil && index >= 0 && name == ReplicaName(app, index)
}

// Replica returns a copy of an app that has `replicas`, or of any of its copies.
func (a *App) Replica(index int) *App {
	twin := *a
	twin.ReplicaOf = cmp.Or(a.ReplicaOf, a.Name)
	twin.Name, twin.Replicas = ReplicaName(twin.ReplicaOf, index), nil
	twin.Env = slices.Clone(a.Env).with(Env{{Name: IndexVariable, Value: Literal(strconv.Itoa(index))}})
	twin.After = slices.Clone(a.After)
	twin.VolumeMounts = slices.Clone(a.VolumeMounts)
	twin.Ports = slices.Clone(a.Ports)
	return &twin
}

// shape makes the pod's final list of apps. The pod has no error so far.
func (v *validator) shape(opts *Options) {
	p := v.pod
	v.warnOfUnknownProfiles(opts.Profiles)
	for _, a := range p.Apps {
		if p.Dialect == Native && !opts.Validating && (a.Enabled == nil || *a.Enabled) {
			v.warnOfUnsetVariables(a)
		}
	}
	standsFor := map[string][]string{}
	var apps []*App
	for _, a := range p.Apps {
		copies := a.copies(opts.Profiles)
		if len(copies) != 1 || copies[0] != a {
			standsFor[a.Name] = (&Pod{Apps: copies}).AppNames()
		}
		apps = append(apps, copies...)
		if !AdmitMembers(v.Findings, a.at.Field("replicas"), len(apps)+len(p.Groups)) {
			return
		}
	}
	p.Apps = apps
	if len(standsFor) > 0 {
		p.replaceNames(standsFor)
	}
	if len(opts.Command) > 0 {
		p.addCommand(opts)
	}
	if !opts.Validating && !slices.ContainsFunc(p.Apps, func(a *App) bool { return a.Role == Main && !a.Dormant }) {
		v.Errorf(p.at.Field("apps"), "no main app would start: each is off, by `enabled`, `profiles` or `replicas`")
		return
	}
	v.addRunners(standsFor)
}

// copies returns what the pod has for an app: nothing, the app itself, or its replicas.
func (a *App) copies(profiles []string) []*App {
	isChosen := func(profile string) bool { return profile == "*" || slices.Contains(a.Profiles, profile) }
	a.Dormant = len(a.Profiles) > 0 && !slices.ContainsFunc(profiles, isChosen)
	switch {
	case a.Enabled != nil && !*a.Enabled, a.Dormant && a.Role != Main:
		return nil
	case a.Replicas == nil:
		return []*App{a}
	}
	// One copy stays, for `scale` to start and to make others from.
	a.Dormant = a.Dormant || *a.Replicas == 0
	var copies []*App
	for index := range max(1, *a.Replicas) {
		copies = append(copies, a.Replica(index))
	}
	return copies
}

func (v *validator) warnOfUnknownProfiles(chosen []string) {
	var known []string
	for _, a := range v.pod.Apps {
		known = append(known, a.Profiles...)
	}
	for _, profile := range chosen {
		if len(known) > 0 && profile != "*" && !slices.Contains(known, profile) {
			v.Warnf(v.pod.at.Field("apps"), "no app has the profile %q%s", profile, document.DidYouMean(profile, known))
		}
	}
}

// replaceNames rewrites each `after` and each group's members. A group that loses them all goes too.
func (p *Pod) replaceNames(standsFor map[string][]string) {
	replace := func(names []string) (replaced []string) {
		for _, name := range names {
			if others, found := standsFor[name]; found {
				replaced = append(replaced, others...)
			} else {
				replaced = append(replaced, name)
			}
		}
		return replaced
	}
	for _, a := range p.Apps {
		a.After = replace(a.After)
	}
	emptied := map[string][]string{}
	p.Groups = slices.DeleteFunc(p.Groups, func(g *Group) bool {
		g.Members = replace(g.Members)
		if len(g.Members) == 0 {
			emptied[g.Name] = nil
		}
		return len(g.Members) == 0
	})
	if len(emptied) > 0 {
		p.replaceNames(emptied)
	}
}

// freeName returns the name, with a number if an app or a group has it or `scale` may give it to one.
func (p *Pod) freeName(name string) string {
	taken := p.MemberNames()
	for _, a := range p.Apps {
		if _, isCopy := ReplicaIndex(a.ReplicaOf, name); isCopy || a.ReplicaOf == name {
			taken = append(taken, name)
		}
	}
	free := name
	for n := 2; slices.Contains(taken, free); n++ {
		free = WithSuffix(name, strconv.Itoa(n))
	}
	return free
}

// CommandApp names the app that Options.Command has added, if there is one.
func (p *Pod) CommandApp() string { return p.commandApp }

// addCommand adds the command line's app. It starts once all others are ready, and its end is the pod's.
func (p *Pod) addCommand(opts *Options) {
	a := &App{
		Name:          p.freeName(NameFromText(filepath.Base(opts.Command[0]))),
		Env:           Env{}.with(opts.Env),
		EnvFile:       p.sharedEnvFiles,
		OnExit:        StopPod,
		OnFailure:     StopPod,
		RestartPolicy: Never,
		at:            p.at.Field("--"),
	}
	for _, word := range opts.Command {
		a.Command = append(a.Command, Verbatim(word))
	}
	for _, other := range p.Apps {
		if other.Role != Init && !other.Dormant && other.Schedule == "" {
			a.After = append(a.After, other.Name)
		}
	}
	a.fillDefaults(p)
	p.Apps, p.commandApp = append(p.Apps, a), a.Name
}

// SplitProfiles reads a list of profiles that has commas or spaces between them.
func SplitProfiles(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}
