// Package change gives a running pod a new manifest. NewPlan finds what differs and whether that can be
// done in place, and Apply has the pod's PID 1 do it. To replace a pod is left to the caller.
package change

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/manifest/diff"
	"podinit/oci"
	"podinit/policy"
	"podinit/stage0"
	"podinit/stage0/config"
	"podinit/stage0/pods"
)

// A Request is a new manifest for a live pod. For an isolated pod, this process must be the owner of the root.
type Request struct {
	Root string
	// Pod is loaded. It has its images, unless the pod runs without isolation. NewPlan changes it.
	Pod *manifest.Pod
	// Saved has the pod's files, images and flags. NewPlan fills in the flags of `run` that it leaves empty.
	Saved    *pods.Saved
	Operator *config.Config
	// Leases are locks on the pod's images. They stay the caller's.
	Leases []*os.File
	// ImageMappings matter only to a pod without isolation.
	ImageMappings []string
	// WorkloadClaims are those that the root's workloads hold.
	WorkloadClaims []pods.ClaimUse
	// SkipClaims leaves it to Apply to find that another pod is using a claim.
	SkipClaims bool
	Warn       func(error)
}

// A Plan is what a Request would do.
type Plan struct {
	// Replace, unless empty, says why the pod must be stopped and started anew. The rest is then empty.
	Replace string
	Apps    []policy.AppChange
	// Settings names the fields that change without a restart.
	Settings []string

	request Request
	live    *pods.Pod
	now     *link.Description
	diff    diff.Pod
	// host and ports are the pod's after the change. host is nil without isolation.
	host  *oci.Host
	ports []manifest.Port
}

// NewPlan checks a request, and changes nothing. It refuses a change that would replace a pod in the foreground.
func NewPlan(r Request) (*Plan, error) {
	p := &Plan{request: r, live: pods.Find(r.Root, pods.Locate(r.Root, r.Pod.Identity()))}
	var err error
	p.now, err = p.live.Describe()
	switch {
	case errors.Is(err, pods.ErrOutdated):
		p.Replace, err = err.Error(), p.inheritFlags()
	case err != nil:
	case p.now.Owned:
		err = fmt.Errorf("pod %s belongs to a workload; apply that, or choose another name", r.Pod.Name)
	case p.now.Console.Mode.Wrapped(), p.now.Console.Mode.Direct() && !p.now.Console.Foreground:
		err = fmt.Errorf("pod %s runs a command, and has no manifest to change", r.Pod.Name)
	case p.now.Host == nil:
		err = p.planUnisolated()
	default:
		err = p.planIsolated()
	}
	if err != nil || p.Replace == "" {
		return p, err
	}
	p.Apps, p.Settings = nil, nil
	return p, p.checkReplacement()
}

// compare finds what differs, once the new pod is as it would run.
func (p *Plan) compare() {
	pod := p.request.Pod
	pod.TakeUID(p.now.Pod.UID)
	p.keepTerm()
	p.diff = diff.Compare(p.now.Pod, link.Comparable(pod))
}

// keepTerm gives the app that has a terminal the $TERM that `run` gave it.
func (p *Plan) keepTerm() {
	console := p.now.Console
	was, is := appNamed(p.now.Pod, console.App), appNamed(p.request.Pod, console.App)
	if !console.Mode.HasTerminal() || was == nil || is == nil {
		return
	}
	count := func(env manifest.Env) int {
		return len(slices.DeleteFunc(slices.Clone(env), func(v manifest.EnvVar) bool { return v.Name != "TERM" }))
	}
	if count(was.Env) > count(is.Env) && was.Env[0].Name == "TERM" {
		is.Env = slices.Insert(is.Env, 0, was.Env[0])
	}
}

func appNamed(pod *manifest.Pod, name string) *manifest.App {
	if i := slices.Index(pod.AppNames(), name); i >= 0 {
		return pod.Apps[i]
	}
	return nil
}

// planApps finds the apps to restart, and what of that PID 1 cannot do.
func (p *Plan) planApps() {
	pod, now := p.request.Pod, p.now
	if now.Console.Foreground {
		// The command of `run FILE -- COMMAND` is after all other apps, whichever those are.
		delete(p.diff.Apps, now.Console.App)
	}
	p.Apps = policy.PlanChange(now.Pod, pod, p.diff.Apps)
	p.Settings = p.diff.Settings
	isOfConsole := func(change policy.AppChange) bool { return change.App == now.Console.App }
	need := link.NeedsFull(pod, oci.Fast)
	switch {
	case p.Replace != "" || p.Unchanged():
	case now.Encoding != link.ChangeEncoding():
		p.Replace = "its PID 1 is of another release"
	case pod.Rules().MetadataService:
		p.Replace = "an appc pod's metadata service cannot change"
	case need != "" && !now.Full:
		p.Replace = "its PID 1 was started without what " + need + " needs"
	case now.Console.Foreground && slices.ContainsFunc(p.Apps, isOfConsole):
		p.Replace = "its command " + now.Console.App + " would have to run again"
	case slices.Contains(p.Apps, policy.AppChange{App: now.Console.App, Kind: policy.Removed}):
		p.Replace = "app " + now.Console.App + " has its terminal or stdin"
	}
}

// planUnisolated restarts every app in the same PID 1 for a change to what they share.
func (p *Plan) planUnisolated() error {
	r := p.request
	plain, err := stage0.Unisolated(r.ImageMappings)
	if err := errors.Join(err, r.Operator.CheckUnisolated()); err != nil {
		return err
	}
	if len(r.Saved.Publish) > 0 {
		return fmt.Errorf("--publish needs isolation, and pod %s runs without", r.Pod.Name)
	}
	if engine := p.now.Pod.Engine; engine != nil {
		r.Pod.UnderEngine(engine.TimeoutSeconds)
	}
	if err := r.Pod.WithoutIsolation(*plain); err != nil {
		return err
	}
	p.compare()
	if len(p.diff.Shared) > 0 {
		for _, app := range r.Pod.Apps {
			p.diff.Apps[app.Name] = "the pod's " + diff.Summary(p.diff.Shared)
		}
	}
	p.planApps()
	return nil
}

func (p *Plan) planIsolated() error {
	r, now := p.request, p.now
	if engine := now.Pod.Engine; engine != nil {
		r.Pod.UnderEngine(engine.TimeoutSeconds)
	}
	if err := p.inheritFlags(); err != nil {
		return err
	}
	options, err := stage0.Admit(r.Pod, p.request.Operator, r.Saved.Network, r.Saved.Engine)
	if err != nil {
		return err
	}
	if p.ports, err = pods.PublishedPorts(r.Pod, r.Saved.Publish); err != nil {
		return err
	}
	if !r.SkipClaims {
		if err := p.live.CheckNewClaims(p.claims(), r.WorkloadClaims); err != nil {
			return err
		}
	}
	now.Host.KeepStoredClaims(r.Pod)
	p.compare()
	if p.Replace = cmp.Or(p.Replace, p.sharedChange(options)); p.Replace != "" {
		return nil
	}
	if p.host, err = now.Host.Revised(r.Pod); err != nil {
		return err
	}
	for _, app := range now.Pod.Apps {
		next := appNamed(r.Pod, app.Name)
		if next != nil && now.Host.ProfileOf(now.Pod, app) != p.host.ProfileOf(r.Pod, next) {
			p.diff.Apps[app.Name] = cmp.Or(p.diff.Apps[app.Name], "the file of its seccomp profile")
		}
	}
	if !slices.Equal(pods.DescribePorts(p.ports), p.now.Published) {
		p.diff.Settings = append(p.diff.Settings, "published ports")
	}
	p.planApps()
	return nil
}

// sharedChange says what has changed of all that the apps share, or is empty.
func (p *Plan) sharedChange(options stage0.Options) string {
	host := p.now.Host
	switch {
	case len(p.diff.Shared) > 0:
		return "all its apps share " + diff.Summary(p.diff.Shared)
	case options.Engine != host.Engine:
		return "--engine differs"
	case !sameConfinement(options.Confinement, host.Confinement):
		return "the operator's confinement differs"
	}
	return cmp.Or(host.Lacks(p.request.Pod), p.portChange())
}

func sameConfinement(a, b oci.Confinement) bool {
	isSame := slices.Equal(a.MaskedPaths, b.MaskedPaths) && slices.Equal(a.ReadonlyPaths, b.ReadonlyPaths)
	a.MaskedPaths, a.ReadonlyPaths, b.MaskedPaths, b.ReadonlyPaths = nil, nil, nil, nil
	return isSame && reflect.DeepEqual(a, b)
}

func (p *Plan) claims() []pods.ClaimUse {
	holder := "pod/" + p.live.Name
	if held := p.live.State().Claims; len(held) > 0 {
		holder = held[0].Holder
	}
	return pods.ClaimUses(p.request.Pod, holder)
}

// checkReplacement finds what would keep the new pod from starting, while the old one still runs.
func (p *Plan) checkReplacement() error {
	r := p.request
	if p.now != nil && !p.now.Detach || p.now == nil && p.live.RunPid() != 0 {
		return fmt.Errorf("pod %s runs in the foreground, and cannot be changed in place: %s; "+
			"restart its service, container or command", r.Pod.Name, p.Replace)
	}
	if p.now != nil && p.live.State().Remove {
		return fmt.Errorf("pod %s was run with --rm, and cannot be changed in place: %s; stop it first",
			r.Pod.Name, p.Replace)
	}
	options, err := stage0.Admit(r.Pod, r.Operator, r.Saved.Network, r.Saved.Engine)
	if err != nil {
		return err
	}
	if p.ports, err = pods.PublishedPorts(r.Pod, r.Saved.Publish); err != nil {
		return err
	}
	forwards, portsErr := pods.BindPorts(r.Root, p.unheldPorts())
	pods.ClosePorts(forwards)
	host := oci.Host{Engine: options.Engine, Confinement: options.Confinement}
	_, err = host.Revised(r.Pod)
	return errors.Join(err, portsErr)
}

// Unchanged reports whether the pod is as the request has it already.
func (p *Plan) Unchanged() bool { return p.Replace == "" && len(p.Apps)+len(p.Settings) == 0 }

// Lines says what becomes of each app that is touched, and which field is the reason.
func (p *Plan) Lines() (lines []string) {
	if p.Replace != "" {
		return []string{p.Replace}
	}
	for _, app := range p.Apps {
		line := app.App + " " + string(app.Kind)
		if app.Kind == policy.Changed {
			line = app.App + " restarted"
		}
		if app.Reason != "" {
			line += " (" + app.Reason + ")"
		}
		lines = append(lines, line)
	}
	if len(p.Settings) > 0 {
		lines = append(lines, "no restart for "+diff.Summary(p.Settings))
	}
	return lines
}
