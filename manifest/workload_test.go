package manifest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"podinit/manifest"
	"podinit/manifest/kubernetes"
	"podinit/manifest/loader"
	"podinit/manifest/workloads"

	appsv1 "k8s.io/api/apps/v1"

	batchv1 "k8s.io/api/batch/v1"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func TestEveryUpstreamFieldOfAWorkloadHasAVerdict(t *testing.T) {
	s, reached := slices.Concat(kubernetes.Fields(), workloads.Fields()), map[string]bool{}
	for _, upstream := range []reflect.Type{
		reflect.TypeFor[appsv1.Deployment](), reflect.TypeFor[appsv1.ReplicaSet](), reflect.TypeFor[batchv1.Job](),
		reflect.TypeFor[appsv1.StatefulSet](), reflect.TypeFor[appsv1.DaemonSet](),
		reflect.TypeFor[batchv1.CronJob](), reflect.TypeFor[corev1.Service](),
		reflect.TypeFor[networkingv1.NetworkPolicy](),
	} {
		walkUpstream(t, s, upstream, upstream.Name(),
			func(owner reflect.Type, _ string) { reached[owner.Name()] = true })
	}
	// The walk knows a section by its honoured fields and its type's name. These lack the one or the other.
	for section, upstream := range map[string]reflect.Type{
		"ClaimTemplate":     reflect.TypeFor[corev1.PersistentVolumeClaim](),
		"ClaimTemplateSpec": reflect.TypeFor[corev1.PersistentVolumeClaimSpec](),
		"ClaimRetention":    reflect.TypeFor[appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy](),
	} {
		walkUpstream(t, s, upstream, section, func(reflect.Type, string) {})
		reached[section] = true
	}
	for _, section := range workloads.Fields() {
		if !reached[section.Name] {
			t.Errorf("the walk did not reach %s", section.Name)
		}
	}
}

func loadWorkload(t *testing.T, text string) *manifest.Workload {
	t.Helper()
	opts := inMemory("pod.yaml")
	opts.Workloads = true
	pod, warnings, err := loadFrom(strings.NewReader(text), opts)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("errors: %v\nwarnings: %v\nin:\n%s", err, warnings, text)
	}
	pod.Workload().Template.Images = map[string]*manifest.Image{"i": {Cmd: []string{"run"}}}
	return pod.Workload()
}

const (
	webTemplate = `selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {containers: [{name: a, image: i, ports: [{name: http, containerPort: 80}],
    envFrom: [{configMapRef: {name: c, optional: true}}]}]}}`
	jobTemplate = `template: {spec: {restartPolicy: Never, containers: [{name: a, image: i}]}}`
)

func deploymentWith(fields string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {" + fields + webTemplate + "}}\n"
}

func jobWith(fields string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {" + fields + jobTemplate + "}}\n"
}

func TestWorkloadSpecsAndTheirDefaults(t *testing.T) {
	const annotation = `annotations: {podinit/spec: "podReplacementPolicy: TerminationComplete"}`
	for _, c := range []struct{ text, want string }{
		{
			deploymentWith(""),
			`{"deployment":{"replicas":1,` +
				`"strategy":{"type":"RollingUpdate","rollingUpdate":{"maxSurge":"25%","maxUnavailable":"25%"}},` +
				`"revisionHistoryLimit":10,"progressDeadlineSeconds":600}}`,
		},
		{
			deploymentWith("replicas: 0, strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}, " +
				"minReadySeconds: 3, revisionHistoryLimit: 0, paused: true, " +
				"progressDeadlineSeconds: 9, podReplacementPolicy: TerminationStarted, "),
			`{"deployment":{"replicas":0,` +
				`"strategy":{"type":"RollingUpdate","rollingUpdate":{"maxSurge":"2","maxUnavailable":"0"}},` +
				`"minReadySeconds":3,"revisionHistoryLimit":0,"paused":true,` +
				`"progressDeadlineSeconds":9,"podReplacementPolicy":"TerminationStarted"}}`,
		},
		{
			strings.Replace(deploymentWith("strategy: {type: Recreate}, "), "name: web", annotation, 1),
			`{"deployment":{"replicas":1,"strategy":{"type":"Recreate"},"revisionHistoryLimit":10,` +
				`"progressDeadlineSeconds":600,"podReplacementPolicy":"TerminationComplete"}}`,
		},
		{
			jobWith(""),
			`{"job":{"parallelism":1,"completions":1,"completionMode":"NonIndexed","backoffLimit":6,` +
				`"podReplacementPolicy":"TerminatingOrFailed","maxBackoff":600}}`,
		},
		{
			jobWith("parallelism: 2, "),
			`{"job":{"parallelism":2,"completionMode":"NonIndexed","backoffLimit":6,` +
				`"podReplacementPolicy":"TerminatingOrFailed","maxBackoff":600}}`,
		},
		{
			jobWith("completions: 5, completionMode: Indexed, backoffLimitPerIndex: 1, maxFailedIndexes: 2, " +
				"activeDeadlineSeconds: 7, suspend: true, " +
				"podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}, "),
			`{"job":{"parallelism":1,"completions":5,"completionMode":"Indexed",` +
				`"backoffLimit":2147483647,"backoffLimitPerIndex":1,"maxFailedIndexes":2,"podFailurePolicy":` +
				`{"rules":[{"action":"Ignore","onPodConditions":[{"type":"DisruptionTarget","status":"True"}]}]},` +
				`"podReplacementPolicy":"Failed","activeDeadlineSeconds":7,"suspend":true,"maxBackoff":600}}`,
		},
	} {
		if got, _ := json.Marshal(loadWorkload(t, c.text).Spec); string(got) != c.want {
			t.Errorf("%s gives\n%s, want\n%s", c.text, got, c.want)
		}
	}
}

func TestServicesAndHostPortsArePublished(t *testing.T) {
	const twoPorts = "ports: [{port: 8080, targetPort: http}, {port: 53, protocol: UDP}]"
	service := func(spec string) string {
		return deploymentWith("") +
			"---\n{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {selector: {app: web}, " + spec + "}}"
	}
	for text, want := range map[string]string{
		service(twoPorts): "[127.0.0.1:8080/tcp>80 127.0.0.1:53/udp>53]",

		service("type: NodePort, ports: [{port: 80, nodePort: 30080}, {port: 81}]"):      "[30080/tcp>80 81/tcp>81]",
		service("type: LoadBalancer, ports: [{port: 80, nodePort: 30080}]"):              "[80/tcp>80 30080/tcp>80]",
		service("clusterIP: None, ports: [{port: 80}]"):                                  "[]",
		strings.Replace(deploymentWith(""), "name: http", "hostPort: 9, hostIP: ::1", 1): "[[::1]:9/tcp>80]",
	} {
		w := loadWorkload(t, text)
		pod := compile(t, w.Template).Sample
		var got []string
		for _, port := range w.Ports {
			got = append(got, fmt.Sprint(port.Address(), ">", port.In(pod)))
		}
		if fmt.Sprint(got) != want || pod.Apps[0].Ports[0].HostPort != 0 {
			t.Errorf("%s publishes %s, want %s; the pod has %+v", text, got, want, pod.Apps[0].Ports)
		}
	}
}

func TestARevisionFollowsWhatChangesThePods(t *testing.T) {
	made := func(text string) (sample, written string) {
		// As a controller has it.
		var stored manifest.Template
		encoded, err := json.Marshal(loadWorkload(t, text).Template)
		if err == nil {
			err = json.Unmarshal(encoded, &stored)
		}
		if err != nil {
			t.Fatal(err)
		}
		revision := compile(t, &stored)
		return toJSON(t, revision.Sample), string(revision.Written())
	}
	plainSample, plainWritten := made(deploymentWith(""))
	configMap := func(name string) string {
		return deploymentWith("") +
			"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {A: b}}"
	}
	for text, same := range map[string]bool{
		"# A comment\n" + deploymentWith("replicas: 7, "): true, configMap("unused"): true,
		configMap("c"): false, strings.Replace(deploymentWith(""), "80", "81", 1): false,
	} {
		if sample, written := made(text); (sample == plainSample) != same || (written == plainWritten) != same {
			t.Errorf("want the same revision: %v, for %s\ngot %s\n%s", same, text, sample, written)
		}
	}
}

func TestEachPodOfATemplateIsItsOwn(t *testing.T) {
	const container = `image: i, args: [$(JOB_COMPLETION_INDEX), $(ME), $(JOB)],
  env: [{name: ME, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
  {name: JOB, valueFrom: {fieldRef: {fieldPath: "metadata.labels['job-name']"}}}]`
	job := jobWith("completions: 9, completionMode: Indexed, ")
	w := loadWorkload(t, strings.Replace(job, "image: i", container, 1))
	revision := compile(t, w.Template)
	uids := map[string]bool{}
	for index, want := range []string{"[0 p0 once] once-0", "[1 p1 once] once-1"} {
		pod, err := revision.Pod(workloads.Instance{Name: fmt.Sprint("p", index), Index: index}, manifest.Machine{})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(pod.Apps[0].Argv(), " ", pod.Hostname); got != want || uids[pod.UID] {
			t.Errorf("got %s with uid %s, want %s", got, pod.UID, want)
		}
		uids[pod.UID] = true
	}
}

func TestWorkloadExamplesLoad(t *testing.T) {
	for _, example := range examples(t, "../docs/guides/workloads.md") {
		loadWorkload(t, example.text)
	}
}

func TestAWorkloadNeedsItsReader(t *testing.T) {
	_, warnings, err := loader.Load(sources(deploymentWith("")), manifest.Options{Workloads: true}, nil)
	if !errors.Is(err, loader.ErrWorkload) || len(warnings) > 0 {
		t.Errorf("Load: got %v, %v", warnings, err)
	}
	_, err = loader.Validate(sources(podWith("", ""), jobWith("")), manifest.Options{}, nil)
	if !errors.Is(err, loader.ErrWorkload) {
		t.Errorf("Validate: got %v", err)
	}
	// A Pod that is chosen from beside a workload needs none.
	both := sources(podWith("", ""), jobWith(""))
	if _, _, err := loader.Load(both, manifest.Options{Workloads: true, Workload: "p"}, nil); err != nil {
		t.Error(err)
	}
}
