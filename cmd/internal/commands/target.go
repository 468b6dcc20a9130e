package commands

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"podinit/cmd/internal/cmdline"
	"podinit/cmd/internal/view"
	"podinit/internal/api"
	"podinit/stage0"
	"podinit/stage0/pods"
)

const targetHelp = `A target is POD, POD/APP or POD/GROUP, and for most commands a workload. With one
pod or workload running, its name may be left out. NAME.NAMESPACE is the same as -n.`

// errEmptyTarget keeps a script's unset variable from standing for the only pod.
var errEmptyTarget = errors.New("a target's name is empty; write POD or POD/APP, or leave it out")

// A target is a pod or a workload, or with a member one of its apps or groups.
type target struct {
	pod      *pods.Pod
	workload Workload
	member   string
	// status is a pod's, as it was when the target was found.
	status *api.Pod
	// silent is set for a pod that gave no status, if the lookup allows that.
	silent bool
}

func (t target) String() string {
	if t.workload != nil {
		return strings.TrimSuffix(t.workload.Name()+"/"+t.member, "/")
	}
	return strings.TrimSuffix(t.pod.Name+"/"+t.member, "/")
}

// apps names the apps that the target stands for.
func (t target) apps() (names []string) {
	for _, app := range t.status.Status.Apps(t.member) {
		names = append(names, app.Name)
	}
	switch {
	case names != nil:
		return names
	case t.member != "":
		return []string{t.member}
	default:
		return t.pod.LoggedApps()
	}
}

// notAPod is the error for a workload where only a pod will do.
func (t target) notAPod() error {
	names := cmp.Or(view.Names(t.workload.LivePods()), view.Names(t.workload.Pods()), "it has none")
	return fmt.Errorf("%s is a workload; name one of its pods: %s", t.workload.Name(), names)
}

// A lookup says how a command wants its targets found.
type lookup struct {
	// app, from --container, is added to the target's name.
	app string
	// skipsStatus is for a command that must reach a whole, live pod even if that does not answer.
	skipsStatus bool
	// allowsSilence is for a command that reads a live pod's files, and so can do without its status.
	allowsSilence bool
	// deadline, unless zero, is that of a wait, which takes a pod that is silent until then for a timeout.
	deadline time.Time
}

func (l *lookup) declareContainer(f *cmdline.Flags) {
	f.String(&l.app, "container c", "the same as POD/`APP`")
}

// oneTarget finds what a command's only operand names. The operand is optional.
func (s *Session) oneTarget(operands []string, how lookup) (target, error) {
	targets, err := s.findTargets(operands, how)
	if err != nil {
		return target{}, err
	}
	return targets[0], nil
}

// findTargets finds them all, so that nothing is done to one if another is mistyped. No name stands for the only one.
func (s *Session) findTargets(names []string, how lookup) (targets []target, errs error) {
	if slices.Contains(names, "") {
		return nil, errEmptyTarget
	}
	if len(names) == 0 {
		names = []string{""}
	}
	for _, name := range names {
		t, err := s.findTarget(name, how)
		targets = append(targets, t)
		errs = errors.Join(errs, err)
	}
	return targets, errs
}

// findTarget finds a workload or a pod.
// It also reads KIND/NAME, as kubectl does, unless a pod has the kind's name.
func (s *Session) findTarget(word string, how lookup) (target, error) {
	if how.app != "" {
		word = strings.TrimPrefix(word+"/"+how.app, "/")
	}
	if word != "" && slices.Contains(strings.Split(word, "/"), "") {
		return target{}, errEmptyTarget
	}
	found, name, member, err := s.findNamesakes(word)
	switch {
	case err != nil:
		return target{}, err
	case found.count() == 0:
		return s.findImplied(word, how)
	case found.count() > 1:
		return target{}, found.ambiguity(name)
	case len(found.workloads) == 1:
		return target{workload: found.workloads[0], member: member}, nil
	default:
		return podTarget(found.pods[0], member, how)
	}
}

// findNamesakes splits a target into a name and a member, and finds all that the name could stand for.
func (s *Session) findNamesakes(word string) (found namesakes, name, member string, err error) {
	first, rest, _ := strings.Cut(word, "/")
	found.pods = s.podsNamed(first)
	if found.workloads, err = s.workloadsNamed(first, ""); err != nil || found.count() > 0 {
		return found, first, rest, err
	}
	name, member, _ = strings.Cut(rest, "/")
	if kind := kindNamed(first); first == "workload" || kind != "" {
		found.workloads, err = s.workloadsNamed(name, kind)
	} else if first == "pod" {
		found.pods = s.podsNamed(name)
	}
	return found, name, member, err
}

// kindNamed takes kubectl's spellings of a kind, and returns "" for any other word.
func kindNamed(word string) string {
	resource, _, _ := strings.Cut(strings.ToLower(word), ".")
	switch resource {
	case "deployment", "deployments", "deploy":
		return "Deployment"
	case "replicaset", "replicasets", "rs":
		return "ReplicaSet"
	case "statefulset", "statefulsets", "sts":
		return "StatefulSet"
	case "daemonset", "daemonsets", "ds":
		return "DaemonSet"
	case "job", "jobs":
		return "Job"
	case "cronjob", "cronjobs", "cj":
		return "CronJob"
	case "service", "services", "ksvc":
		return "Service"
	default:
		return ""
	}
}

// podTarget returns a pod as a target, or one of its members if it has that.
func podTarget(pod *pods.Pod, member string, how lookup) (target, error) {
	t := target{pod: pod, member: member}
	if known, err := t.hasMember(how); known || err != nil {
		return t, err
	}
	members := t.status.Status.Targets()
	// A lost pod's status lists no apps, though their logs may be there.
	if len(members) == 0 && slices.Contains(t.pod.LoggedApps(), member) {
		return t, nil
	}
	return t, view.Unknown("app or group in "+t.pod.Name, member, members)
}

// findImplied finds the target of a word that names no pod: the only pod or workload, or a member of the only pod.
func (s *Session) findImplied(word string, how lookup) (target, error) {
	all, err := s.listPods()
	if err != nil {
		return target{}, err
	}
	if err := s.requireWorkloads(s.Root()); err != nil {
		return target{}, err
	}
	workloads, _ := s.program.Workloads.List(s)
	if w := onlyWorkload(workloads, all); w != nil && word == "" {
		return target{workload: w}, nil
	}
	names := workloadNames(workloads)
	for _, pod := range all {
		names = append(names, pod.Name)
	}
	name, _, qualified := strings.Cut(word, "/")
	isAmbiguous := word == "" && slices.ContainsFunc(workloads, func(w Workload) bool { return !w.Ended() })
	t := target{pod: onlyPod(all), member: word}
	// No member has a dot in its name.
	if t.pod == nil || qualified || isAmbiguous || strings.Contains(word, ".") {
		return target{}, s.noSuchTarget(name, names, len(workloads) > 0)
	}
	if known, err := t.hasMember(how); known || err != nil {
		return t, err
	}
	return t, view.Unknown("pod, app or group", word, append(names, t.status.Status.Targets()...))
}

func (s *Session) noSuchTarget(name string, known []string, hasWorkloads bool) error {
	switch {
	case len(known) == 0 && s.Namespace != "":
		return fmt.Errorf("there are no pods%s; `podinit ps` lists those of every namespace", s.inNamespace())
	case len(known) == 0:
		return fmt.Errorf("there are no pods under %s; `podinit run -d FILE` starts one%s", s.Root().Path, s.sudoHint())
	case name == "" && hasWorkloads:
		return errors.New("name a workload or a pod: " + view.Names(known))
	case hasWorkloads:
		return view.Unknown("workload or pod"+s.inNamespace(), name, known)
	case name == "":
		return errors.New("name a pod: " + view.Names(known))
	default:
		return view.Unknown("pod"+s.inNamespace(), name, known)
	}
}

func (s *Session) sudoHint() string {
	if root := s.Root(); os.Geteuid() == 0 || root.Given || root.Path == stage0.SystemRoot {
		return ""
	}
	if _, err := os.Stat(stage0.SystemRoot); err != nil {
		return ""
	}
	return ", and root's pods need sudo"
}

// hasMember asks the pod for its status, and reports whether the target is the whole pod or one of its members.
func (t *target) hasMember(how lookup) (bool, error) {
	if err := t.askStatus(how); err != nil {
		return false, err
	}
	// A timed wait reports a silent pod as a timeout, whatever the member.
	timesOut := t.silent && !how.deadline.IsZero()
	return timesOut || t.member == "" || slices.Contains(t.status.Status.Targets(), t.member), nil
}

// askStatus sets the status of a target that is a pod. A pod that is not asked, or may be silent, gets an empty one.
func (t *target) askStatus(how lookup) (err error) {
	if how.skipsStatus && t.member == "" && t.pod.Live {
		t.status = &api.Pod{}
		return nil
	}
	isTimed := !how.deadline.IsZero()
	if isTimed {
		t.status, err = t.pod.StatusWithin(lookTimeout(how.deadline))
	} else {
		t.status, err = t.pod.Status()
	}
	if err != nil && t.pod.Live && (how.allowsSilence || isTimed && errors.Is(err, os.ErrDeadlineExceeded)) {
		t.status, t.silent = &api.Pod{}, true
		return nil
	}
	return err
}

// onlyPod returns the one pod that is running, or else the only one that there is, or else nil.
func onlyPod(all []*pods.Pod) *pods.Pod {
	if live := slices.DeleteFunc(slices.Clone(all), func(pod *pods.Pod) bool { return !pod.Live }); len(live) > 0 {
		all = live
	}
	if len(all) != 1 {
		return nil
	}
	return all[0]
}

// onlyWorkload is onlyPod for a workload, beside which there must be no pod but its own.
func onlyWorkload(workloads []Workload, all []*pods.Pod) Workload {
	running := slices.DeleteFunc(slices.Clone(workloads), Workload.Ended)
	if len(running) > 0 {
		workloads = running
	}
	if len(workloads) != 1 {
		return nil
	}
	own := workloads[0].Pods()
	for _, pod := range all {
		if (pod.Live || len(running) == 0) && !slices.Contains(own, pod.Name) {
			return nil
		}
	}
	return workloads[0]
}

func workloadNames(workloads []Workload) (names []string) {
	for _, w := range workloads {
		names = append(names, w.Name())
	}
	return names
}
