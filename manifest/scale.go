package manifest

import (
	"fmt"
	"slices"
)

// Scaled returns a copy of a loaded pod in which an app that has `replicas` has that many copies, which must be at
// least one. The copies that stay are as they were.
func (p *Pod) Scaled(name string, count int) (*Pod, error) {
	isCopy := func(a *App) bool { return a.ReplicaOf == name }
	first := slices.IndexFunc(p.Apps, isCopy)
	if first < 0 {
		return nil, fmt.Errorf("the pod has no app %q with `replicas`", name)
	}
	others := slices.DeleteFunc(slices.Clone(p.Apps), isCopy)
	old := p.Apps[first : first+len(p.Apps)-len(others)]
	if count > MaxReplicas || len(others)+len(p.Groups)+count > MaxMembers {
		return nil, fmt.Errorf("an app has at most %d replicas, and a pod at most %d apps", MaxReplicas, MaxMembers)
	}
	copies := slices.Clone(old[:min(count, len(old))])
	for index := len(old); index < count; index++ {
		added := old[0].Replica(index)
		added.Dormant = false
		copies = append(copies, added)
	}

	scaled := *p
	scaled.Apps, scaled.Groups = slices.Insert(others, first, copies...), nil
	for i, a := range scaled.Apps {
		scaled.Apps[i] = new(*a)
	}
	for _, g := range p.Groups {
		scaled.Groups = append(scaled.Groups, new(*g))
	}
	standsFor := map[string][]string{}
	for _, a := range old {
		standsFor[a.Name] = nil
	}
	standsFor[old[0].Name] = (&Pod{Apps: copies}).AppNames()
	scaled.replaceNames(standsFor)
	return &scaled, nil
}
