package commands

import (
	"slices"
	"strings"

	"podinit/cmd/internal/cmdline"
	"podinit/image"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// This file lists the names that completion offers.

// namesOf returns the operands of that kind. partial only spares work.
func (s *Session) namesOf(noun cmdline.Noun, partial string) ([]string, error) {
	switch noun {
	case cmdline.Images:
		return s.imageNames(), nil
	case cmdline.Claims:
		return s.claimNames(), nil
	case cmdline.CopyEnds:
		// With none, the shell offers the host's files.
		if partial == "" {
			return nil, nil
		}
		names, err := s.namesOf(cmdline.Targets, partial)
		for i := range names {
			names[i] += ":"
		}
		return names, err
	}
	if err := s.requireWorkloads(s.Root()); err != nil {
		return nil, err
	}
	workloads, _ := s.program.Workloads.List(s)
	var names []string
	for _, w := range workloads {
		names = append(names, s.completedName(w.Identity()))
	}
	if noun != cmdline.Workloads {
		names = append(names, s.podCandidates(noun == cmdline.Targets, partial)...)
	}
	return names, nil
}

// completedName leaves out the namespace that -n has given.
func (s *Session) completedName(id manifest.Identity) string {
	if s.Namespace != "" {
		return id.Name
	}
	return s.Address(id)
}

// podCandidates names pods, and with members also the apps and groups of the one that partial has come down to.
func (s *Session) podCandidates(members bool, partial string) (names []string) {
	word, _, qualified := strings.Cut(partial, "/")
	var found []*pods.Pod
	if qualified {
		found = s.podsNamed(word)
	} else {
		all, _ := s.listPods()
		for _, pod := range all {
			if name := s.completedName(pod.StoredIdentity()); strings.HasPrefix(name, word) {
				found, names = append(found, pod), append(names, name)
			}
		}
	}
	if !members || len(found) != 1 {
		return names
	}
	if !qualified {
		word = names[0]
	}
	if status, err := found[0].Status(); err == nil {
		for _, member := range status.Status.Targets() {
			names = append(names, word+"/"+member)
		}
	}
	return names
}

// namespaceNames lists the namespaces that have a pod, a workload or a claim.
func (s *Session) namespaceNames() (names []string, err error) {
	if err := s.requireWorkloads(s.Root()); err != nil {
		return nil, err
	}
	workloads, _ := s.program.Workloads.List(s)
	for _, w := range workloads {
		names = append(names, w.Identity().Namespace)
	}
	all, _ := s.listPods()
	for _, pod := range all {
		names = append(names, pod.StoredIdentity().Namespace)
	}
	claims, _ := pods.ListClaims(s.Root().Path)
	for _, claim := range claims {
		names = append(names, claim.Namespace)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (s *Session) claimNames() (names []string) {
	claims, _ := pods.ListClaims(s.Root().Path)
	for _, claim := range claims {
		if s.InNamespace(claim.Namespace) {
			names = append(names, claim.Name)
		}
		if s.Namespace == "" {
			names = append(names, claim.String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// imageNames offers each name whole, and as short as it can be written.
func (s *Session) imageNames() (names []string) {
	store, err := image.Open(s.Root().Path, image.Options{})
	if err != nil {
		return nil
	}
	for _, name := range store.Names() {
		short := strings.TrimPrefix(strings.TrimPrefix(name, image.DockerHub+"/"), "library/")
		names = append(names, slices.Compact([]string{name, short})...)
	}
	return names
}

// valuesOf returns the values for a flag that is the last of the words, if there is one and they are names.
func (s *Session) valuesOf(words []string) (values []string, isKnown bool, err error) {
	if len(words) == 0 || slices.Contains(words, "--") {
		return nil, false, nil
	}
	last := words[len(words)-1]
	if last != "-n" && last != "--namespace" && last != "--from" {
		return nil, false, nil
	}
	// This reads --root.
	if typed, err := cmdline.Parse(s.table(), words[:len(words)-1]); err != nil || typed.Tail != nil {
		return nil, true, nil
	}
	if last == "--from" {
		return s.imageNames(), true, nil
	}
	values, err = s.namespaceNames()
	return values, true, err
}
