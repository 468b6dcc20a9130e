package commands

import (
	"fmt"
	"slices"
	"strings"

	"podinit/cmd/internal/cmdline"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// This file has --namespace, and finds which namespace's pod or workload a name stands for.

const namespaceUsage = "work in `NAMESPACE` alone"

func (s *Session) setNamespace(text string) error {
	if !manifest.IsName(text) {
		return fmt.Errorf("%q is not a name; use up to 63 lower-case letters, digits and inner hyphens", text)
	}
	s.Namespace = text
	return nil
}

// addNamespaceFlag gives -n to a command and all below it, unless it declares --namespace itself.
// The flag is hidden where it means nothing, but is taken there too, so that an alias can always pass it.
func (s *Session) addNamespaceFlag(command *cmdline.Command, hidden bool) {
	hidden = hidden || slices.Contains([]string{"image", "schema", "version", "completion", "help", "oci"}, command.Name)
	define := command.Define
	command.Define = func(f *cmdline.Flags) cmdline.Action {
		action := define(f)
		if !slices.ContainsFunc(f.All(), func(flag *cmdline.Flag) bool { return flag.Names[0] == "namespace" }) {
			f.Func("namespace n", namespaceUsage, s.setNamespace).Hidden = hidden
		}
		return action
	}
	for i := range command.Subcommands {
		s.addNamespaceFlag(&command.Subcommands[i], hidden)
	}
}

// InNamespace reports whether --namespace, if it was given, names that one.
func (s *Session) InNamespace(namespace string) bool {
	return s.Namespace == "" || s.Namespace == namespace
}

// ParseName reads NAME or NAME.NAMESPACE. The result's Namespace is empty if neither that nor -n gives one.
// Its Name is empty if the word is no name, or names another namespace than -n.
func (s *Session) ParseName(word string) manifest.Identity {
	name, namespace, isQualified := strings.Cut(word, ".")
	switch {
	case !manifest.IsName(name):
		return manifest.Identity{}
	case !isQualified:
		return manifest.Identity{Namespace: s.Namespace, Name: name}
	case manifest.IsName(namespace) && s.InNamespace(namespace):
		return manifest.Identity{Namespace: namespace, Name: name}
	default:
		return manifest.Identity{}
	}
}

// namesakes are the pods and workloads that one word could name.
type namesakes struct {
	pods      []*pods.Pod
	workloads []Workload
}

func (n namesakes) count() int { return len(n.pods) + len(n.workloads) }

// podsNamed returns the pods that a word could name.
func (s *Session) podsNamed(word string) []*pods.Pod {
	id := s.ParseName(word)
	return slices.DeleteFunc(pods.Named(s.Root().Path, id.Name), func(p *pods.Pod) bool { return !p.IsIn(id.Namespace) })
}

// workloadsNamed returns the workloads that a word could name. kind, unless empty, leaves out the others.
func (s *Session) workloadsNamed(word, kind string) (found []Workload, err error) {
	id := s.ParseName(word)
	for _, key := range s.Root().WorkloadKeys(id.Name) {
		if err := s.requireFull(workloadNeed); err != nil {
			return nil, err
		}
		w := s.program.Workloads.Find(s, key)
		if w != nil && (id.Namespace == "" || w.Identity().Namespace == id.Namespace) && (kind == "" || w.Kind() == kind) {
			found = append(found, w)
		}
	}
	return found, nil
}

// ambiguity is the error for a word that names more than one thing.
func (n namesakes) ambiguity(word string) error {
	var namespaces []string
	for _, pod := range n.pods {
		namespaces = append(namespaces, pod.Identity().Namespace)
	}
	for _, w := range n.workloads {
		namespaces = append(namespaces, w.Identity().Namespace)
	}
	slices.Sort(namespaces)
	if namespaces = slices.Compact(namespaces); len(namespaces) == 1 {
		return fmt.Errorf("a pod and a workload are both named %s; write pod/%[1]s or workload/%[1]s", word)
	}
	return ErrInSeveral(word, namespaces)
}

// ErrInSeveral is the error for a bare name that several namespaces have.
func ErrInSeveral(name string, namespaces []string) error {
	return fmt.Errorf("%s is in several namespaces: %s; choose one with -n, or write %[1]s.%[3]s",
		name, strings.Join(namespaces, ", "), namespaces[0])
}

// Address returns the word by which a later command finds a pod or workload, with or without -n.
func (s *Session) Address(id manifest.Identity) string {
	key := id.Key()
	if key != id.Name {
		return key
	}
	isOther := func(other string) bool { return other != key }
	isOtherPod := func(other *pods.Pod) bool { return isOther(other.Name) }
	if slices.ContainsFunc(s.Root().WorkloadKeys(id.Name), isOther) ||
		slices.ContainsFunc(pods.Named(s.Root().Path, id.Name), isOtherPod) {
		return id.Name + "." + manifest.DefaultNamespace
	}
	return key
}

// listPods lists the pods that --namespace leaves.
func (s *Session) listPods() ([]*pods.Pod, error) { return pods.ListIn(s.Root().Path, s.Namespace) }

// inNamespace completes a message about what there is, if --namespace was given.
func (s *Session) inNamespace() string {
	if s.Namespace == "" {
		return ""
	}
	return " in the namespace " + s.Namespace
}
