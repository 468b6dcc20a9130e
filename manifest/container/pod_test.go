package container_test

import (
	"slices"
	"strings"
	"testing"

	"podinit/manifest"
	"podinit/manifest/container"
	"podinit/policy"
)

var refusals = map[string]string{
	"":                                         "apps: is required",
	"restartPolicy: Always":                    "apps: is required",
	"apps: [{name: a, command: [id]}]":         "podinit/spec:1:18: apps[0].command: cannot be set here",
	"{include: [/etc/x], apps: [{name: a}]}":   "include: cannot be set here",
	"apps: [{name: a, envFile: /etc/x}]":       "envFile: cannot be set here",
	"apps: [{name: a, rootfs: /}]":             "apps[0].rootfs: cannot be set here",
	"apps: [{name: a, bundle: /b}]":            "apps[0].bundle: cannot be set here",
	"{name: other, apps: [{name: a}]}":         "name: cannot be set here",
	"{volumes: [], apps: [{name: a}]}":         "volumes: cannot be set here",
	"apps: [{name: a, after: [a]}]":            "after",
	"apps: [{name: a}]\n#" + longest:           "podinit/spec:1:1: has 32787 bytes",
	"apps: [{name: a, after: [" + many + "]}]": "at most 64 containers",

	"x-a: &a {securityContext: {runAsUser: 0}}\napps: [{name: a, <<: *a}]":         "securityContext: cannot be set here",
	"groups: [{name: g, members: [{name: a, terminationMessagePath: /x}]}]":        "terminationMessagePath: ",
	"{backoff: {initialSeconds: 0}, apps: [{name: a}]}":                            "backoff.initialSeconds: must be at least 0.1",
	"apps: [{name: a, backoff: {maxSeconds: 0.2}}]":                                "backoff.maxSeconds: must be at least 1",
	"groups: [{name: g, members: [a], backoff: {resetSeconds: 0}}]":                "backoff.resetSeconds: must be at least 1",
	"apps: [{name: a, livenessProbe: {tcpSocket: {port: 1}, periodSeconds: .01}}]": "periodSeconds: must be at least 0.1",
	"apps: [{name: a, livenessProbe: {tcpSocket: {port: $(PATH)}}}]":               "needs the variable PATH",
	"apps: [{name: a, livenessProbe: {tcpSocket: {host: 192.0.2.1, port: 1}}}]":    "is outside the pod",
}

var (
	longest = strings.Repeat("x", container.MaxAnnotationBytes)
	many    = func() string {
		var names []string
		for i := range container.MaxContainers {
			names = append(names, strings.Repeat("bc"[i%2:][:1], 1+i/2))
		}
		return strings.Join(names, ", ")
	}()
)

func TestATenantsAnnotationIsHeldToItsLimits(t *testing.T) {
	for annotation, want := range refusals {
		if _, _, err := container.LoadPod(annotation, "pod"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", annotation, err, want)
		}
	}
}

const sample = `
apps: [{name: web, after: [migrate], readinessProbe: {httpGet: {port: 80}, periodSeconds: 0.1}}]
groups: [{name: all, strategy: rest_for_one, members: [db, web, {name: cache, restartPolicy: OnFailure}]}]`

func TestEveryNameIsAContainer(t *testing.T) {
	pod, warnings, err := container.LoadPod(sample, "shop.example")
	if err != nil || len(warnings) > 0 {
		t.Fatal(warnings, err)
	}
	if got := pod.AppNames(); pod.Name != "shop-example" || !slices.Equal(got, []string{"web", "cache", "db", "migrate"}) {
		t.Errorf("pod %s has the apps %q", pod.Name, got)
	}
}

// FuzzLoadPod holds all that is accepted to the limits, and has the policy start it.
func FuzzLoadPod(f *testing.F) {
	f.Add(sample)
	for annotation := range refusals {
		f.Add(annotation[:min(len(annotation), 200)])
	}
	f.Fuzz(func(t *testing.T, annotation string) {
		pod, _, err := container.LoadPod(annotation, "pod")
		if err != nil {
			return
		}
		if pod.Name != "pod" || len(pod.Volumes) > 0 || len(pod.Apps) > container.MaxContainers {
			t.Fatalf("accepted %+v", pod)
		}
		p := policy.NewAbsent(pod)
		p.Step(0, policy.Begin{})
		for i, app := range pod.Apps {
			hasMore := app.Image+app.Rootfs != "" || len(app.Env)+len(app.Args)+len(app.Ports) > 0
			if hasMore || app.SecurityContext.Privileged || app.Backoff != nil && *app.Backoff.InitialSeconds < container.MinBackoff {
				t.Fatalf("accepted %+v", app)
			}
			for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
				if probe := app.Probe(kind); probe != nil && probe.PeriodSeconds < container.MinPeriod {
					t.Fatalf("accepted %+v", probe)
				}
			}
			p.Step(0, policy.Offer{App: i})
		}
	})
}
