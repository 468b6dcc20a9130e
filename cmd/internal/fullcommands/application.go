package fullcommands

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"podinit/application"
	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/steward"
	"podinit/controller"
	"podinit/internal/printable"
	"podinit/internal/report"
	"podinit/manifest"
	"podinit/policy"
	"podinit/stage0"
)

// Apply creates or changes all that the request's files hold, and says what became of each object.
func (Commands) Apply(s *commands.Session, r *commands.ApplyRequest) error {
	if r.OnlyBuild {
		return onlyBuild(s, r)
	}
	request, err := applicationRequest(s, r)
	if err != nil {
		return err
	}
	plan, err := application.NewPlan(request)
	if err != nil {
		return reportRefusal(s, err)
	}
	defer plan.Close()
	for _, warning := range plan.Warnings() {
		s.Report.Warnf("%s", warning)
	}
	if r.DryRun {
		return writeResults(s, plan.Results(), true)
	}
	if r.Foreground {
		code, err := plan.Run()
		if r.Result != "" {
			err = cmp.Or(err, steward.WriteResult(r.Result, s.Root().Path, code))
		}
		return cmp.Or(reportRefusal(s, err), error(commands.ExitCode(code)))
	}
	results, err := plan.Commit()
	plan.Close()
	if slices.ContainsFunc(results, func(r application.Result) bool { return r.IsMember && r.Outcome == application.Created }) {
		adviseResumeUnit(s)
	}
	if err := cmp.Or(err, writeResultsUnlessFailed(s, results)); err != nil {
		return reportRefusal(s, err)
	}
	if r.Follow {
		return awaitMembers(s, results, r.Deadline)
	}
	return nil
}

// applicationRequest reads the files, and prints their warnings.
func applicationRequest(s *commands.Session, r *commands.ApplyRequest) (*application.Request, error) {
	opts, optionsErr := s.ManifestOptions(&r.Manifest)
	_, operatorErr := s.Operator()
	if err := cmp.Or(optionsErr, operatorErr); err != nil {
		return nil, err
	}
	if r.Prune && opts.Workload != "" {
		return nil, errors.New("--prune: with --workload, it would remove the files' other workloads; give only one of them")
	}
	opts.Workloads, opts.Warn = true, s.WarnOf
	l, err := load(s, &loadRequest{ManifestRequest: &r.Manifest, options: opts, usesApplied: true, prunes: r.Prune})
	l.warn(s)
	if err == nil && l.project != nil {
		err = settleProject(s, r, l.project)
	}
	if err != nil {
		return nil, err
	}
	if r.Prune && l.isPiped && !r.IsUp {
		return nil, errors.New("--prune: podinit cannot tell what an earlier apply of a pipe made; save it to a file")
	}
	// ManifestOptions has checked it.
	network, _ := stage0.ChooseNetwork(r.Manifest.Network)
	network = network.Shared()
	request := &application.Request{
		Applications: l.applications,
		Scope:        l.scope,
		Prune:        r.Prune,
		DryRun:       r.DryRun,
		Workload: controller.Request{
			Root:         s.Root(),
			Manifest:     opts,
			Config:       s.ConfigFile(),
			Engine:       r.Engine,
			Network:      network,
			NetworkGiven: r.Manifest.NetworkGiven,
			Warn:         s.Report.Warn,
		},
		Pod:        s.SavedFlags(r, &opts, network),
		Images:     s.Resolver(r.Images),
		StartPod:   podStarter(s),
		CompilePod: compileAgain,
	}
	for _, given := range r.Publish {
		request.Publish = append(request.Publish, application.Publication(given))
	}
	if r.Foreground {
		inForeground(s, r, request)
	}
	return request, nil
}

// reportRefusal prints errors of which only some have positions, and returns any other error as it is.
func reportRefusal(s *commands.Session, err error) error {
	all := application.Flatten(err)
	if _, hasPlace := errors.AsType[manifest.Problems](err); !hasPlace || len(all) == 1 {
		return err
	}
	for _, one := range all {
		if problems, hasPlace := errors.AsType[manifest.Problems](one); hasPlace {
			s.Report.Print(report.Error, problems.Error())
		} else {
			s.Report.Error(one)
		}
	}
	return commands.ExitCode(policy.CodeInternal)
}

// resultsReport is what `apply`, `up` and `down` print with -o json.
type resultsReport struct {
	// Result is set if there is exactly one pod or workload among the items.
	*application.Result
	DryRun bool                 `json:"dryRun,omitempty"`
	Items  []application.Result `json:"items"`
}

// writeResultsUnlessFailed is writeResults, but prints nothing if the only pod or workload has failed.
func writeResultsUnlessFailed(s *commands.Session, results []application.Result) error {
	members := membersOf(results)
	if results == nil || len(members) == 1 && members[0].Outcome == application.Failed {
		return nil
	}
	return writeResults(s, results, false)
}

func membersOf(results []application.Result) []application.Result {
	return slices.DeleteFunc(slices.Clone(results), func(r application.Result) bool { return !r.IsMember })
}

func writeResults(s *commands.Session, results []application.Result, isDryRun bool) error {
	all := resultsReport{DryRun: isDryRun, Items: append([]application.Result{}, results...)}
	if members := membersOf(results); len(members) == 1 {
		all.Result = &members[0]
	}
	return s.Write(all, describeResults(results, isDryRun))
}

func describeResults(results []application.Result, isDryRun bool) string {
	var text strings.Builder
	for _, r := range results {
		line := r.String() + " " + r.Outcome
		if isDryRun && r.Outcome != application.Unchanged && r.Outcome != application.Ignored {
			line = r.String() + " would be " + r.Outcome
		}
		// A lone pod has no revisions, from which to learn later what has changed.
		if (isDryRun || r.Kind == "Pod") && len(r.Reasons) > 0 {
			const most = 8
			line += ": " + strings.Join(r.Reasons[:min(len(r.Reasons), most)], ", ")
			if len(r.Reasons) > most {
				line += fmt.Sprintf(", and %d more", len(r.Reasons)-most)
			}
		}
		text.WriteString(printable.Line(line) + "\n")
	}
	return text.String()
}

// Down stops and removes all that the request's files hold, and says what became of each object.
func (Commands) Down(s *commands.Session, r *commands.DownRequest) error {
	opts, err := s.ManifestOptions(&r.Manifest)
	if err != nil {
		return err
	}
	opts.Workloads, opts.SkipFiles, opts.Stored, opts.Lenient = true, true, true, true
	l, err := load(s, &loadRequest{ManifestRequest: &r.Manifest, options: opts, usesApplied: true, forRemoval: true})
	switch {
	case errors.Is(err, errNoOperand) && s.Namespace != "":
		l = &loaded{scope: application.Scope{Namespace: s.Namespace, Whole: true}}
	case err != nil:
		return err
	case opts.Workload != "":
		// The files' other workloads stay, and so do the objects, which they may use.
		l.scope = application.Scope{}
		for _, app := range l.applications {
			app.Objects, app.Claims, app.Networking = nil, nil, manifest.Networking{}
		}
	}
	results, err := application.Down(&application.DownRequest{
		Applications: l.applications,
		Scope:        l.scope,
		Volumes:      r.Volumes,
		Workload:     controller.Request{Root: s.Root(), Warn: s.Report.Warn},
	})
	if err == nil && len(results) == 0 {
		s.Report.Infof("there is nothing to remove")
	}
	return cmp.Or(err, writeResults(s, results, false))
}
