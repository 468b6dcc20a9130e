package manifest_test

import (
	"testing"
	"time"

	"podinit/manifest"
)

// The Dockerfile reference, HEALTHCHECK: the defaults are an interval and a timeout of 30 s, no start period, a start
// interval of 5 s, and 3 retries.
func TestAHealthCheckBecomesTheReadinessProbe(t *testing.T) {
	const defaults = `"periodSeconds":30,"timeoutSeconds":30,"successThreshold":1,"failureThreshold":3`
	for _, c := range []struct {
		check manifest.HealthCheck
		want  string
	}{
		{manifest.HealthCheck{}, defaults},
		{manifest.HealthCheck{Interval: -time.Second, Timeout: 1, Retries: -1, StartInterval: time.Second}, defaults},
		{manifest.HealthCheck{StartPeriod: time.Minute},
			defaults + `,"startPeriodSeconds":60,"startIntervalSeconds":5`},
		{
			manifest.HealthCheck{
				Interval: 1500 * time.Millisecond, Timeout: 2 * time.Second, Retries: 7,
				StartPeriod: 3 * time.Second, StartInterval: 4 * time.Second,
			},
			`"periodSeconds":1.5,"timeoutSeconds":2,"successThreshold":1,"failureThreshold":7,` +
				`"startPeriodSeconds":3,"startIntervalSeconds":4`,
		},
	} {
		c.check.Command = []string{"check"}
		app, err := withImage(t, "args: [run]", manifest.Image{HealthCheck: &c.check})
		if err != nil {
			t.Fatal(err)
		}
		expectJSON(t, app.ReadinessProbe, `{"exec":{"command":["check"]},`+c.want+"}")
	}
}

func TestAHealthChecksCommandIsNotExpanded(t *testing.T) {
	check := &manifest.HealthCheck{Command: []string{"sh", "-c", "kill -0 $$ $(A)"}}
	app, err := withImage(t, "args: [run], env: {A: own}", manifest.Image{HealthCheck: check})
	if err != nil {
		t.Fatal(err)
	}
	expectJSON(t, app.Expand(app.ReadinessProbe.Exec.Command), `["sh","-c","kill -0 $$ $(A)"]`)
}

// The kubelet runs no HEALTHCHECK. Such a pod must not change at all, or a workload's revision would.
func TestAppsThatIgnoreAHealthCheck(t *testing.T) {
	for _, text := range []string{
		podWith("", ""),
		"apps: [{name: a, image: i, imageHealthCheck: false}]",
		"apps: [{name: a, image: i, readinessProbe: {tcpSocket: {port: 80}}}]",
		"apps: [{name: a, image: i, role: init}, {name: b, command: [run]}]",
	} {
		apps := func(check *manifest.HealthCheck) []*manifest.App {
			pod := load(t, text)
			image := &manifest.Image{Cmd: []string{"run"}, HealthCheck: check}
			if err := pod.UseImages(map[string]*manifest.Image{"i": image}); err != nil {
				t.Fatal(err)
			}
			return pod.Apps
		}
		expectJSON(t, apps(&manifest.HealthCheck{Command: []string{"check"}}), toJSON(t, apps(nil)))
	}
}
