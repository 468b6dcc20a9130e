package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"podinit/cmd/internal/cmdline"
	"podinit/cmd/internal/view"
	"podinit/internal/api"
	"podinit/internal/stack"
	"podinit/stage0/pods"
)

// This file has the commands that show the state of pods and workloads.

// unknownPhase is that of a pod that cannot be asked.
const unknownPhase = "Unknown"

// An objectList is Kubernetes' list of objects of any kind.
type objectList struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Items      []json.RawMessage `json:"items"`
}

func listOf(workloads []json.RawMessage, statuses []*api.Pod) objectList {
	items := append([]json.RawMessage{}, workloads...)
	for _, pod := range statuses {
		items = append(items, pod.Encode())
	}
	return objectList{"v1", "List", items}
}

func (s *Session) psCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "ps",
		Summary:  "list workloads and pods, running and ended",
		Operands: cmdline.Operands{Most: cmdline.None, Hint: "`podinit status POD` shows one pod"},
		Define:   s.definePs,
	}
}

func (s *Session) definePs(f *cmdline.Flags) cmdline.Action {
	var quiet bool
	f.Bool(&quiet, "quiet q", "print only the pods' names")
	// Those who know docker type it.
	f.Bool(new(bool), "all a", "").Hidden = true
	s.declareOutputAndRoot(f)
	return func(*cmdline.Call) error {
		if quiet {
			return s.listNames()
		}
		return s.list()
	}
}

func (s *Session) listNames() error {
	statuses, err := s.allStatuses((*pods.Pod).BriefStatus)
	for _, pod := range statuses {
		_, _ = fmt.Fprintln(s.Stdout, s.Address(view.IdentityOf(pod)))
	}
	return err
}

func (s *Session) list() error {
	if err := s.requireWorkloads(s.Root()); err != nil {
		return err
	}
	ask := (*pods.Pod).BriefStatus
	if s.WantsJSON() {
		ask = (*pods.Pod).Status
	}
	statuses, err := s.allStatuses(ask)
	if err != nil {
		return err
	}
	objects, table, err := s.program.Workloads.Summarize(s)
	if err != nil {
		return err
	}
	if s.WantsJSON() {
		return s.WriteJSON(listOf(objects, statuses))
	}
	for _, pod := range statuses {
		if pod.Status.Phase == unknownPhase {
			s.Report.Warnf("%s: %s", view.IdentityOf(pod).Key(), pod.Status.Message)
		}
	}
	_, err = io.WriteString(s.Stdout, table)
	return errors.Join(err, view.List(s.Stdout, statuses, time.Now()))
}

// A question gets a pod's status.
type question func(*pods.Pod) (*api.Pod, error)

func (s *Session) allStatuses(ask question) ([]*api.Pod, error) {
	all, err := s.listPods()
	return statusesOf(all, ask), err
}

// Statuses returns those of the named pods, but for any that is yet to be launched or has been removed.
func (s *Session) Statuses(names []string) []*api.Pod {
	var existing []*pods.Pod
	for _, name := range names {
		if pod := pods.Find(s.Root().Path, name); pod.Exists() {
			existing = append(existing, pod)
		}
	}
	return statusesOf(existing, (*pods.Pod).Status)
}

// statusesOf asks many pods at once. It leaves out one that has been removed.
func statusesOf(all []*pods.Pod, ask question) []*api.Pod {
	statuses := make([]*api.Pod, len(all))
	var asking sync.WaitGroup
	const atOnce = 32
	var taken atomic.Int64
	for range min(atOnce, len(all)) {
		asking.Go(func() {
			stack.Grow()
			for i := taken.Add(1) - 1; i < int64(len(all)); i = taken.Add(1) - 1 {
				statuses[i] = statusOf(all[i], ask)
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(statuses, func(status *api.Pod) bool { return status == nil })
}

func statusOf(pod *pods.Pod, ask question) *api.Pod {
	status, err := ask(pod)
	if err == nil || errors.Is(err, pods.ErrRemoved) {
		return status
	}
	id := pod.StoredIdentity()
	return &api.Pod{
		APIVersion: "v1",
		Kind:       "Pod",
		Metadata:   api.Metadata{Name: id.Name, Namespace: id.Namespace},
		Status:     api.Status{Phase: unknownPhase, Message: err.Error()},
	}
}

// oneWhole is oneTarget for a command that takes a workload only as a whole.
func (s *Session) oneWhole(operands []string, how lookup) (target, error) {
	t, err := s.oneTarget(operands, how)
	if err == nil && t.workload != nil && t.member != "" {
		return t, t.notAPod()
	}
	return t, err
}

func optionalTarget() cmdline.Operands {
	return cmdline.Operands{Usage: "[TARGET]", Names: cmdline.Targets, Most: cmdline.OneTarget}
}

// defineReport defines a command that has no flags of its own.
func (s *Session) defineReport(action cmdline.Action) func(*cmdline.Flags) cmdline.Action {
	return func(f *cmdline.Flags) cmdline.Action {
		s.declareOutputAndRoot(f)
		return action
	}
}

func (s *Session) statusCommand() cmdline.Command {
	return cmdline.Command{
		Name:        "status",
		Summary:     "show a pod's supervision tree, and the state of each app",
		Operands:    optionalTarget(),
		Description: targetHelp + " JSON is always of the whole pod.",
		Define:      s.defineReport(s.status),
	}
}

func (s *Session) status(call *cmdline.Call) error {
	switch t, err := s.oneWhole(call.Operands, lookup{}); {
	case err != nil:
		return err
	case t.workload != nil:
		return t.workload.Status()
	case s.WantsJSON():
		return s.WriteJSON(t.status)
	default:
		return view.Tree(s.Stdout, t.status, t.member, time.Now())
	}
}

func (s *Session) whyCommand() cmdline.Command {
	return cmdline.Command{
		Name:        "why",
		Summary:     "say what has gone wrong in a pod or workload, live or ended",
		Operands:    cmdline.Operands{Usage: "[POD | WORKLOAD]", Names: cmdline.Pods, Most: cmdline.OneTarget},
		Description: "If there are several and none is named, it explains each that is not ready or has failed.",
		Define:      s.defineReport(s.why),
	}
}

// explanation is what `why -o json` prints of a pod.
type explanation struct {
	Pod       string `json:"pod"`
	Namespace string `json:"namespace"`
	Phase     string `json:"phase"`
	Reason    string `json:"reason,omitempty"`
	ExitCode  *int   `json:"exitCode,omitempty"`
	Report    string `json:"report"`
}

func (s *Session) why(call *cmdline.Call) error {
	t, err := s.oneWhole(call.Operands, lookup{})
	if err != nil && len(call.Operands) == 0 && needOf(err) == "" && s.hasSeveral() {
		if err := s.requireFull(applicationNeed); err != nil {
			return err
		}
		return s.program.Commands.WhyAll(s)
	}
	if err != nil {
		return err
	}
	if t.workload != nil {
		return t.workload.Why()
	}
	why, err := t.pod.Why()
	if err != nil {
		return err
	}
	id, status := view.IdentityOf(t.status), &t.status.Status
	return s.Write(explanation{id.Name, id.Namespace, status.Phase, status.Reason, status.ExitCode, why}, why)
}

func (s *Session) metricsCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "metrics",
		Summary:  "print Prometheus metrics of one pod, or of all",
		Operands: cmdline.Operands{Usage: "[POD]", Names: cmdline.Pods, Most: cmdline.OneTarget},
		Define:   s.defineReport(s.metrics),
	}
}

func (s *Session) metrics(call *cmdline.Call) error {
	statuses, err := s.statusesNamed(call.Operands)
	if err != nil {
		return err
	}
	if s.WantsJSON() {
		return s.WriteJSON(listOf(nil, statuses))
	}
	known := slices.DeleteFunc(statuses, func(pod *api.Pod) bool { return pod.Status.Phase == unknownPhase })
	_, err = s.Stdout.Write(api.Metrics(known...))
	return err
}

// statusesNamed returns that of a pod, those of a workload's live pods, or with no operand all.
func (s *Session) statusesNamed(operands []string) ([]*api.Pod, error) {
	if len(operands) == 0 {
		return s.allStatuses((*pods.Pod).Status)
	}
	switch t, err := s.oneTarget(operands, lookup{}); {
	case err != nil:
		return nil, err
	case t.workload != nil:
		return s.Statuses(t.workload.LivePods()), nil
	default:
		return []*api.Pod{t.status}, nil
	}
}
