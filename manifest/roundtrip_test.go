package manifest_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"podinit/manifest"
)

// checkLoadedPod holds a pod to what other packages rely on: its JSON is a
// manifest of the same pod, wherever it is loaded, and it has a start order.
func checkLoadedPod(t failer, pod *manifest.Pod) {
	t.Helper()
	text := toJSON(t, pod.Redacted())
	elsewhere := testOptions{File: "other.json", Dir: "/elsewhere", Options: manifest.Options{SkipFiles: true}}
	expectJSON(t, loadWith(t, text, elsewhere).Redacted(), text)
	text = toJSON(t, pod)
	var plain manifest.Pod
	if err := json.Unmarshal([]byte(text), &plain); err != nil {
		t.Fatalf("%v\nin %s", err, text)
	}
	expectJSON(t, plain, text)
	if cycles := manifest.FindCycles(pod.Order().Follows); len(cycles) > 0 {
		t.Fatalf("the start order has cycles %v in %s", cycles, text)
	}
}

func TestRoundTrip(t *testing.T) {
	checkLoadedPod(t, loadWith(t, readFile(t, "testdata/full.yaml"), inTestdata(t, "pod.yaml")))
}

func randomManifest(r *rand.Rand) string {
	// Each choice is a field and its values, parted by "|".
	some := func(choices ...string) string {
		var out string
		for _, choice := range choices {
			field, list, _ := strings.Cut(choice, ": ")
			if values := strings.Split(list, "|"); r.IntN(4) == 0 {
				out += ", " + field + ": " + values[r.IntN(len(values))]
			}
		}
		return out
	}
	const (
		backoff   = "backoff: {}|{initialSeconds: 0}|{initialSeconds: 45}|{maxSeconds: 0.01}|{resetSeconds: 1}"
		reactions = "nothing|restart|restartAll|stopPod"
		policy    = "restartPolicy: Always|transient|Never"
		grace     = "terminationGracePeriodSeconds: 0|0.25|90"
		limits    = "resources: {limits: {cpu: 0.5}}|{limits: {memory: 1Gi, pids: 9}}|{requests: {cpu: 1m}}"
	)
	app := func(i int) string {
		return fmt.Sprintf("{name: a%d, command: [run, $(A)], ports: [{name: p, containerPort: 80}]%s}", i, some(
			"role: main|init|sidecar", "after: [a0]|[a1]|[a2]|[]", "onExit: "+reactions, "onFailure: "+reactions,
			policy, backoff, grace, limits, "maxRestartTimes: 0|3", "rootfs: fs|/", `env: {A: $$, B: 1.10}|[{name: A}]`,
			"rlimits: {core: unlimited}|{nofile: 9}",
			"securityContext: {privileged: true}|{runAsUser: 7}|"+
				"{seccompProfile: {type: Localhost, localhostProfile: p}}",
			"lifecycle: {stopSignal: RTMAX}|{preStop: {httpGet: {port: p, path: //x}}}|"+
				"{postStop: {sleep: {seconds: 0}}}",
			"livenessProbe: {tcpSocket: {port: p}}|{exec: {command: [x]}, periodSeconds: 0}"))
	}
	group := func(name, members string, more ...string) string {
		more = append(more, "strategy: oneForAll|rest_for_one", "max_restarts: 0|4", "withinSeconds: 0.5", backoff)
		return fmt.Sprintf("{name: %s, members: [%s]%s}", name, members, some(more...))
	}
	groups := []string{"", group("g", "a1, a2"), group("g", "a2, "+group("h", app(3), policy))}[r.IntN(3)]
	return fmt.Sprintf("{apps: [%s, %s, %s], groups: [%s]%s}", app(0), app(1), app(2), groups, some(
		"execPolicy: runForever|runToCompletion|runOnce", "exitPolicy: onAny", "hostNetwork: true",
		"shareProcessNamespace: false", backoff, grace, limits,
		"securityContext: {runAsUser: 5, runAsNonRoot: true}|{seccompProfile: {type: Unconfined}}",
		`volumes: [{name: v}]|[{name: v, emptyDir: {mode: "1777"}}]|[{name: v, hostPath: {path: d}}]`))
}

func TestRandomPodsRoundTrip(t *testing.T) {
	const seeds = 2000
	valid := 0
	for seed := range uint64(seeds) {
		text := randomManifest(rand.New(rand.NewPCG(seed, 0)))
		if pod, _, err := loadFrom(strings.NewReader(text), inMemory("pod.yaml")); err == nil {
			valid++
			checkLoadedPod(t, pod)
		}
	}
	if valid < seeds/5 {
		t.Errorf("only %d of %d random manifests are valid", valid, seeds)
	}
}

// FuzzLoad demands of any input either a sound pod or well-formed problems.
func FuzzLoad(f *testing.F) {
	f.Add(readFile(f, "testdata/full.json"), true)
	f.Add(readFile(f, "testdata/full.yaml"), false)
	f.Add(readFile(f, kubernetesSample), false)
	f.Add(readFile(f, appcSample), true)
	f.Add(readFile(f, bundleSample), true)
	transcripts, err := filepath.Glob("testdata/transcripts/*")
	if err != nil || len(transcripts) == 0 {
		f.Fatalf("no transcripts: %v", err)
	}
	for _, file := range transcripts {
		for _, input := range transcriptInputs(f, file, "validate") {
			f.Add(input, strings.HasPrefix(input, `{"`))
		}
	}
	for seed := range uint64(10) {
		f.Add(randomManifest(rand.New(rand.NewPCG(seed, 0))), false)
	}
	f.Fuzz(func(t *testing.T, text string, isJSON bool) {
		opts := inTestdata(t, "pod.yaml")
		if isJSON {
			opts.File = "pod.json"
		}
		opts.Lenient = len(text)%2 == 1
		pod, warnings, err := loadFrom(strings.NewReader(text), opts)
		checkProblems(t, warnings, err)
		if (pod == nil) != (err != nil) {
			t.Fatalf("got pod %v and error %v", pod, err)
		}
		if pod != nil {
			checkLoadedPod(t, pod)
			checkUsesAnyImage(t, pod, text)
		}
	})
}

// checkUsesAnyImage gives every app one image, with the text as its appc manifest.
func checkUsesAnyImage(t failer, pod *manifest.Pod, text string) {
	t.Helper()
	images := map[string]*manifest.Image{}
	for _, app := range pod.Apps {
		images[app.Image] = &manifest.Image{Cmd: []string{"run"}, AppcManifest: []byte(text)}
	}
	if pod.UseImages(images) != nil {
		return
	}
	for _, app := range pod.Apps {
		if len(app.Argv()) == 0 || app.WorkingDir == "" || app.Lifecycle.StopSignal.Number() == 0 {
			t.Fatalf("the app cannot be run: %s", toJSON(t, app))
		}
	}
}
