package manifest

import (
	"cmp"
	"slices"

	"podinit/internal/document"
)

// Kubernetes' limits on restartPolicyRules.
const maxRules, maxRuleValues = 20, 255

// MaxRestartsPlace returns the place of a map's `maxRestarts`, under any of its spellings.
func MaxRestartsPlace(owner document.Place) document.Place {
	return owner.FirstOf("maxRestarts", "maxRestartTimes", "maxRestartTimesOnFailure", "max_restarts")
}

func (v *validator) checkPolicySpellings(owner document.Place, exec ExecPolicy, restart RestartPolicy) {
	if exec != "" && restart != "" && exec.RestartPolicy() != restart {
		v.Errorf(owner.Field("execPolicy"),
			"%s means `restartPolicy: %s`, which contradicts `restartPolicy: %s`; keep one", exec, exec.RestartPolicy(),
			restart)
	}
}

func (v *validator) checkBudget(owner document.Place, maxRestarts *int, within *Seconds) {
	switch at := owner.FirstOf("withinSeconds", "max_time"); {
	case within == nil:
	case within.Duration() == 0:
		v.Errorf(at, "must be more than 0; leave it out to count restarts over the pod's life")
	case maxRestarts == nil && !v.Silenced(MaxRestartsPlace(owner)):
		v.Errorf(at, "needs `maxRestarts`, the number of restarts allowed in that time")
	}
}

func (v *validator) checkBackoff(at document.Place, b *Backoff) {
	if b != nil && b.InitialSeconds != nil && b.MaxSeconds != nil && *b.InitialSeconds > *b.MaxSeconds &&
		!v.Doubtful(at, "maxSeconds") {
		v.Errorf(at.Field("initialSeconds"), "%g is above maxSeconds, %g", *b.InitialSeconds, *b.MaxSeconds)
	}
}

// checkRestartSettings refuses settings of an app that disagree on when it restarts.
func (v *validator) checkRestartSettings(a *App) {
	v.checkPolicySpellings(a.at, a.ExecPolicy, a.RestartPolicy)
	v.checkBudget(a.at, a.MaxRestarts, a.WithinSeconds)
	v.checkBackoff(a.at.Field("backoff"), a.Backoff)
	v.checkRules(a)

	policy := cmp.Or(a.RestartPolicy, a.ExecPolicy.RestartPolicy())
	policyField := "restartPolicy"
	if a.RestartPolicy == "" {
		policyField = "execPolicy"
	}
	policyAt := a.at.Field(policyField)
	contradiction := func(field string, reaction Reaction) {
		v.Errorf(a.at.Field(field), "%s contradicts `%s: %s`; keep one", reaction, policyField, policyAt.Node.Text)
	}
	switch {
	case a.Role == Init && policy == Always:
		v.Errorf(policyAt, "an init app that always restarts would never finish; use OnFailure, or `role: sidecar`")
	case a.Role == Init && a.OnExit.Restarts():
		v.Errorf(a.at.Field("onExit"),
			"an init app that always restarts would never finish; use `onFailure`, or `role: sidecar`")
	case contradicts(policy, a.OnFailure, true):
		contradiction("onFailure", a.OnFailure)
	case contradicts(policy, a.OnExit, false),
		a.OnFailure == "" && !v.Doubtful(a.at, "onFailure") && contradicts(policy, a.OnExit, true):
		contradiction("onExit", a.OnExit)
	}
}

func (v *validator) checkRules(a *App) {
	rules := a.at.Field("restartPolicyRules")
	if len(a.RestartPolicyRules) > maxRules {
		v.Errorf(rules, "has more than %d rules", maxRules)
	}
	for i, rule := range a.RestartPolicyRules {
		codes := rules.Index(i).Field("exitCodes")
		if rule.Action == "" {
			v.Errorf(rules.Index(i).Field("action"), "is required: Restart or RestartAllContainers")
		}
		if !codes.Written() {
			v.Errorf(codes, `is required, such as {"operator": "In", "values": [42]}`)
			continue
		}
		if rule.ExitCodes.Operator == "" {
			v.Errorf(codes.Field("operator"), "is required: In or NotIn")
		}
		values := rule.ExitCodes.Values
		if len(values) == 0 || len(values) > maxRuleValues || slices.Min(values) < 0 || slices.Max(values) > 255 {
			v.slipf(codes.Field("values"), "must list 1 to %d exit codes, each from 0 to 255", maxRuleValues)
		}
	}
}

// warnOfIdleSettings names the settings that are valid but will not do what they say.
func (v *validator) warnOfIdleSettings(parents map[string]*Group) {
	p := v.pod
	anyRestarts, hasSignificant := false, map[*Group]bool{}
	for _, a := range p.Apps {
		restarts := a.OnExit.Restarts() || a.OnFailure.Restarts() || len(a.RestartPolicyRules) > 0
		anyRestarts = anyRestarts || restarts
		hasSignificant[parents[a.Name]] = hasSignificant[parents[a.Name]] || a.Significant
		if !restarts {
			v.warnOfIdleRestartLimits(a.at, a.MaxRestarts, "nothing restarts the app; add `onFailure: restart`")
		}
		if podGrace := *p.TerminationGracePeriodSeconds; *a.TerminationGracePeriodSeconds > podGrace {
			v.Warnf(a.at.Field("terminationGracePeriodSeconds"),
				"is cut to the pod's %gs when the whole pod stops; raise the pod's too", podGrace)
		}
	}
	for _, g := range p.Groups {
		anyRestarts = anyRestarts || g.RestartPolicy == Always
		hasSignificant[parents[g.Name]] = hasSignificant[parents[g.Name]] || g.Significant
	}
	if !anyRestarts {
		v.warnOfIdleRestartLimits(p.at, p.MaxRestarts, "no app restarts; add `restartPolicy: OnFailure`")
	}
	for _, g := range p.Groups {
		if g.AutoShutdown != NeverShutDown && !hasSignificant[g] {
			v.Warnf(g.at.FirstOf("autoShutdown", "auto_shutdown"),
				"has no effect, since no member has `significant: true`")
		}
	}
}

func (v *validator) warnOfIdleRestartLimits(owner document.Place, maxRestarts *int, why string) {
	if at := MaxRestartsPlace(owner); at.Written() && *maxRestarts > 0 {
		v.Warnf(at, "has no effect, since %s", why)
	}
}
