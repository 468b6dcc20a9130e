package compose

import (
	"math"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// readRestart reads `restart`, or the swarm's restart_policy, which wins.
func (s *service) readRestart() {
	at, rule := s.at.Field("restart"), s.at.Field("deploy").Field("restart_policy")
	condition, attempts, _ := strings.Cut(at.Text(), ":")
	attemptsAt := at
	if rule.Written() {
		at, attemptsAt = rule.Field("condition"), rule.Field("max_attempts")
		condition, attempts = at.Text(), attemptsAt.Text()
	}
	policy := manifest.Never
	switch condition {
	case "no", "none", "false":
	case "":
		if rule.Written() {
			policy = manifest.Always
		}
	case "always", "unless-stopped", "any":
		policy = manifest.Always
	case "on-failure":
		policy = manifest.OnFailure
	default:
		s.Errorf(at, "%q is not a restart policy; write \"no\", always, on-failure or unless-stopped", at.Text())
	}
	setText(s.pod, "restartPolicy", at, string(policy))
	if policy == manifest.Never {
		return
	}
	s.template.Container.RestartsUnhealthy = true
	if strings.Trim(attempts, "0123456789") != "" {
		s.Errorf(at, "the count after the colon must be a whole number, as in on-failure:3")
	} else if strings.Trim(attempts, "0") != "" {
		s.app.Set("maxRestarts", attemptsAt.Made(document.Number, attempts))
		setSeconds(s.app, "withinSeconds", rule.Field("window"))
	}
	// These are Docker's.
	backoff := s.pod.Child("backoff", document.Map, at).With("resetSeconds", document.Number, "10")
	if delay := rule.Field("delay"); duration(delay) > 0 {
		setSeconds(backoff, "initialSeconds", delay)
		setSeconds(backoff, "maxSeconds", delay)
	}
}

func (s *service) readHealthCheck() {
	at := s.at.Field("healthcheck")
	if !at.Written() {
		return
	}
	var test []string
	for _, word := range at.Field("test").Items() {
		test = append(test, word.Text())
	}
	check := &manifest.HealthCheck{
		Interval:      duration(at.Field("interval")),
		Timeout:       duration(at.Field("timeout")),
		StartPeriod:   duration(at.Field("start_period")),
		StartInterval: duration(at.Field("start_interval")),
		Retries:       int32(min(integer(at.Field("retries")), math.MaxInt32)),
	}
	switch {
	case isTrue(at.Field("disable")) || len(test) > 0 && test[0] == "NONE":
		s.app.With("imageHealthCheck", document.Bool, "false")
		return
	case len(test) == 0:
	case len(test) == 1:
		s.Errorf(at.Field("test"), "has no command after %s", test[0])
	case test[0] == "CMD-SHELL":
		check.Command = append([]string{"/bin/sh", "-c"}, test[1:]...)
	default:
		check.Command = test[1:]
	}
	s.template.Container.HealthCheck = check
}

func (s *service) readHooks() {
	for _, names := range [][2]string{{"post_start", "postStart"}, {"pre_stop", "preStop"}} {
		for i, hook := range s.at.Field(names[0]).Items() {
			if i > 0 {
				s.Refuse(hook, "a service has one such hook; join the commands with `sh -c`", false)
				continue
			}
			native := s.app.Child("lifecycle", document.Map, hook).Child(names[1], document.Map, hook)
			format.CarryVerbatim(native.Child("exec", document.Map, hook), "command", hook.Field("command"))
		}
	}
}

// readDeploy reads the number of containers, and how they are replaced.
func (s *service) readDeploy() {
	spec, deploy := s.w.Compose, s.at.Field("deploy")
	for _, at := range []document.Place{s.at.Field("scale"), deploy.Field("replicas")} {
		if !at.Written() {
			continue
		}
		spec.Replicas = integer(at)
		if spec.Replicas > manifest.MaxPods {
			s.Errorf(at, "must be at most %d on one machine", manifest.MaxPods)
		}
	}
	update := deploy.Field("update_config")
	if !update.Written() {
		return
	}
	spec.StartFirst, spec.Parallelism = update.Field("order").Text() == "start-first", 1
	if at := update.Field("parallelism"); at.Written() {
		spec.Parallelism = integer(at)
	}
	wait := max(duration(update.Field("delay")), duration(update.Field("monitor")), 0)
	spec.DelaySeconds = manifest.Seconds(wait.Seconds())
}

func (s *service) readDependencies() {
	conditions := map[string]manifest.DependencyCondition{
		"service_started":                manifest.DependencyStarted,
		"service_healthy":                manifest.DependencyHealthy,
		"service_completed_successfully": manifest.DependencyCompleted,
	}
	for _, e := range entries(s.at.Field("depends_on")) {
		// The loader has refused a required one whose profile is off.
		if !s.root.Field("services").Field(e.key).Written() {
			continue
		}
		s.w.DependsOn = append(s.w.DependsOn, manifest.Dependency{
			Name:      manifest.NameFromText(e.key),
			Condition: conditions[e.at.Field("condition").Text()],
			Required:  !isFalse(e.at.Field("required")),
			Restart:   isTrue(e.at.Field("restart")),
		})
	}
}
