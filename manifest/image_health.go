package manifest

import (
	"cmp"
	"time"
)

// HealthCheck is an image's HEALTHCHECK. Its names and units are Docker's, and 0 stands for Docker's default.
type HealthCheck struct {
	// Command begins with the image's shell if the check was written for one.
	Command       []string      `json:"command"`
	Interval      time.Duration `json:"interval,omitempty"`
	Timeout       time.Duration `json:"timeout,omitempty"`
	StartPeriod   time.Duration `json:"startPeriod,omitempty"`
	StartInterval time.Duration `json:"startInterval,omitempty"`
	Retries       int32         `json:"retries,omitempty"`
}

// defaultStartInterval is Docker's.
const defaultStartInterval Seconds = 5

// TakesHealthCheck reports whether the app's readiness probe is to be its image's HEALTHCHECK, if there is one.
func (p *Pod) TakesHealthCheck(a *App) bool {
	declined := a.ImageHealthCheck != nil && !*a.ImageHealthCheck
	takesIt := p.Dialect == Native || p.Dialect == Compose
	return takesIt && a.Image != "" && a.Role != Init && a.ReadinessProbe == nil && !declined
}

// Probe returns the readiness probe that does what the check does.
func (h *HealthCheck) Probe() *Probe {
	probe := &Probe{
		Exec:               &ExecAction{},
		PeriodSeconds:      cmp.Or(healthSeconds(h.Interval), 30),
		TimeoutSeconds:     cmp.Or(healthSeconds(h.Timeout), 30),
		StartPeriodSeconds: healthSeconds(h.StartPeriod),
		SuccessThreshold:   1,
		FailureThreshold:   cmp.Or(int(max(h.Retries, 0)), 3),
	}
	if probe.StartPeriodSeconds > 0 {
		probe.StartIntervalSeconds = cmp.Or(healthSeconds(h.StartInterval), defaultStartInterval)
	}
	for _, word := range h.Command {
		// $(NAME) is the shell's to expand.
		probe.Exec.Command = append(probe.Exec.Command, Verbatim(word))
	}
	return probe
}

// healthSeconds gives 0 for a time that Docker's builder would refuse as too short, and holds any other to a year.
func healthSeconds(d time.Duration) Seconds {
	if d < time.Millisecond {
		return 0
	}
	return Seconds(min(d, 365*24*time.Hour)) / Seconds(time.Second)
}
