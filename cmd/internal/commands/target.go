package commands

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"podinit/controller"
	"podinit/internal/api"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// A target is a pod or a workload, or with a member one of its apps or groups.
type target struct {
	pod      *pods.Pod
	workload *controller.Workload
	member   string
	// status is a pod's, as it was when the target was found.
	status *api.Pod
	// silent is set for a pod that gave no status, if the command can do without.
	silent bool
}

func (t target) String() string {
	if t.workload != nil {
		return strings.TrimSuffix(t.workload.Name+"/"+t.member, "/")
	}
	return strings.TrimSuffix(t.pod.Name+"/"+t.member, "/")
}

const targetHelp = `A target is POD, POD/APP or POD/GROUP, and for most commands a workload. With one
pod or workload running, its name may be left out.`

// oneTarget reads a command's only operand, which is optional.
func oneTarget(c *cli.Context) (target, error) {
	if c.NArg() > 1 {
		return target{}, fmt.Errorf("%s takes one target; see `%s --help`", c.Command.Name, c.Command.HelpName)
	}
	if slices.Contains(c.Args().Slice(), "") {
		return target{}, errEmptyTarget
	}
	return findSubject(c, c.Args().First())
}

// errEmptyTarget keeps a script's unset variable from standing for the only pod.
var errEmptyTarget = errors.New("a target's name is empty; write POD or POD/APP, or leave it out")

func containerFlag() cli.Flag {
	return &cli.StringFlag{Name: "container", Aliases: []string{"c"}, Usage: "the same as POD/`APP`"}
}

// findTarget is findSubject for a command that takes no workload.
func findTarget(c *cli.Context, word string) (target, error) {
	t, err := findSubject(c, word)
	if err == nil && t.workload != nil {
		err = t.notAPod()
	}
	return t, err
}

func (t target) notAPod() error {
	return fmt.Errorf(
		"%s is a workload; name one of its pods: %s",
		t.workload.Name,
		cmp.Or(some(t.workload.LivePods()), some(t.workload.Pods()), "it has none"),
	)
}

// findSubject also reads KIND/NAME, as kubectl does, unless a pod has the kind's name.
func findSubject(c *cli.Context, word string) (t target, err error) {
	if app := c.String("container"); app != "" {
		word = strings.TrimPrefix(word+"/"+app, "/")
	}
	if word != "" && slices.Contains(strings.Split(word, "/"), "") {
		return t, errEmptyTarget
	}
	root := stateRoot(c)
	name, member, _ := strings.Cut(word, "/")
	isPod := manifest.IsName(name) && pods.Find(root, name).Exists()
	if w := controller.Find(root, name); w != nil && isPod {
		return t, fmt.Errorf("a pod and a workload are both named %s; write pod/%[1]s or workload/%[1]s", name)
	} else if w != nil {
		return target{workload: w, member: member}, nil
	}
	inner, app, _ := strings.Cut(member, "/")
	switch w := controller.Find(root, inner); {
	case isPod:
	case name == "pod" && manifest.IsName(inner) && pods.Find(root, inner).Exists():
		word = member
	case w != nil && (name == "workload" || w.Err() == nil && kindNamed(name) == w.Manifest().Kind):
		return target{workload: w, member: app}, nil
	}
	return findAmongPods(c, word)
}

// kindNamed takes kubectl's spellings, and gives "" for any other word.
func kindNamed(word string) string {
	resource, _, _ := strings.Cut(strings.ToLower(word), ".")
	switch resource {
	case "deployment", "deployments", "deploy":
		return "Deployment"
	case "replicaset", "replicasets", "rs":
		return "ReplicaSet"
	case "job", "jobs":
		return "Job"
	case "service", "services", "ksvc":
		return "Service"
	default:
		return ""
	}
}

func findAmongPods(c *cli.Context, word string) (t target, err error) {
	all, err := pods.List(stateRoot(c))
	if err != nil {
		return t, err
	}
	podName, member, qualified := strings.Cut(word, "/")
	var names []string
	for _, pod := range all {
		names = append(names, pod.Name)
		if pod.Name == podName {
			t.pod, t.member = pod, member
		}
	}
	implied := t.pod == nil
	if implied && !qualified {
		t.pod, t.member = onlyPod(all), word
	}
	var workloads []*controller.Workload
	if implied {
		workloads, _ = controller.List(stateRoot(c))
	}
	for _, w := range workloads {
		names = slices.Insert(names, 0, w.Name)
	}
	if w := onlyWorkload(workloads, all); w != nil && word == "" {
		return target{workload: w}, nil
	} else if word == "" && slices.ContainsFunc(workloads, func(w *controller.Workload) bool { return !w.Ended() }) {
		t.pod = nil
	}
	switch {
	case len(names) == 0:
		return t, fmt.Errorf(
			"there are no pods under %s; `podinit run -d FILE` starts one%s",
			stateRoot(c),
			sudoHint(c),
		)
	case t.pod == nil && word == "" && len(workloads) > 0:
		return t, errors.New("name a workload or a pod: " + some(names))
	case t.pod == nil && len(workloads) > 0:
		return t, unknown("workload or pod", podName, names)
	case t.pod == nil && word == "":
		return t, errors.New("name a pod: " + some(names))
	case t.pod == nil:
		return t, unknown("pod", podName, names)
	}
	if err := t.askStatus(c); err != nil {
		return t, err
	}
	members := t.status.Status.Targets()
	switch {
	case t.silent && c.IsSet("timeout"):
		// A timed wait reports a silent pod as a timeout, whatever the member.
		return t, nil
	// A lost pod's status lists no apps, though their logs may be there.
	case t.member == "" || slices.Contains(members, t.member) || len(members) == 0 && !implied && slices.Contains(t.pod.LoggedApps(), t.member):
		return t, nil
	case implied:
		return t, unknown("pod, app or group", word, append(names, members...))
	default:
		return t, unknown("app or group in "+t.pod.Name, t.member, members)
	}
}

// askStatus sets the status of a target that is a pod. It is no error for the pod to be
// silent if the command can do without, or has its own way to deal with that.
func (t *target) askStatus(c *cli.Context) (err error) {
	command := c.Command.Name
	if t.member == "" && t.pod.Live && (command == "stop" || command == "rm") {
		t.status = &api.Pod{}
		return nil
	}
	deadline, _ := waitDeadline(c)
	isTimedWait := command == "wait" && !deadline.IsZero()
	if isTimedWait {
		t.status, err = t.pod.StatusWithin(lookTimeout(deadline))
	} else {
		t.status, err = t.pod.Status()
	}
	readsFiles := command == "logs" || command == "events"
	if err != nil && t.pod.Live && (readsFiles || isTimedWait && errors.Is(err, os.ErrDeadlineExceeded)) {
		t.status, t.silent = &api.Pod{}, true
		return nil
	}
	return err
}

func sudoHint(c *cli.Context) string {
	if _, err := os.Stat(
		systemRoot,
	); err == nil && stateRoot(c) != systemRoot && !c.IsSet("root") &&
		os.Geteuid() != 0 {
		return ", and root's pods need sudo"
	}
	return ""
}

// onlyPod is the one that is running, or else the only one that there is.
func onlyPod(all []*pods.Pod) *pods.Pod {
	if live := slices.DeleteFunc(slices.Clone(all), func(p *pods.Pod) bool { return !p.Live }); len(live) > 0 {
		all = live
	}
	if len(all) != 1 {
		return nil
	}
	return all[0]
}

// onlyWorkload is onlyPod for a workload, beside which there must be no pod but its own.
func onlyWorkload(workloads []*controller.Workload, all []*pods.Pod) *controller.Workload {
	running := slices.DeleteFunc(slices.Clone(workloads), (*controller.Workload).Ended)
	if len(running) > 0 {
		workloads = running
	}
	if len(workloads) != 1 || slices.ContainsFunc(all, func(p *pods.Pod) bool {
		return (p.Live || len(running) == 0) && !slices.Contains(workloads[0].Pods(), p.Name)
	}) {
		return nil
	}
	return workloads[0]
}

func unknown(kind, name string, known []string) error {
	near := slices.DeleteFunc(slices.Clone(known), func(candidate string) bool {
		return !strings.Contains(candidate, name) && smetrics.WagnerFischer(name, candidate, 1, 1, 1) > len(name)/4+1
	})
	if len(near) > 0 {
		return fmt.Errorf("there is no %s named %q; did you mean %s?", kind, name, some(near))
	}
	return fmt.Errorf("there is no %s named %q; there is: %s", kind, name, some(known))
}

func some(names []string) string {
	const most = 10
	if len(names) > most {
		names = append(names[:most:most], "…")
	}
	return strings.Join(names, ", ")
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
