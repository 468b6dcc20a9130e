package manifest_test

import (
	"strings"
	"testing"

	"podinit/manifest"
)

// The tests in this file give the meaning of values that a cluster accepts and that are easy to refuse or misread.
// Package apiserver_test checks with a real server that they load, and testdata/transcripts/slips has the warnings.

func withService(labels, container, servicePort string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {selector: {matchLabels: {app: a}},
  progressDeadlineSeconds: 2147483647, strategy: {type: ""},
  template: {metadata: {labels: {app: a, ` + labels + `}}, spec: {containers: [{name: a, ` + container + `}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {type: "", selector: {app: a},
  ports: [` + servicePort + `]}}`
}

func sampleOf(t *testing.T, text string) *manifest.Pod {
	t.Helper()
	opts := inMemory("pod.yaml")
	opts.Workloads = true
	return loadWith(t, text, opts)
}

// kubectl turns YAML into JSON through a map, in which the last value of a key wins.
func TestALabelMayBeRepeated(t *testing.T) {
	pod := sampleOf(t, withService("app: a, tier: one, tier: two", "image: i", "{port: 80}"))
	expectJSON(t, pod.Labels, `{"app":"a","tier":"two"}`)
}

// The API server's SetDefaults_Service gives the port's own number to a target of 0 or "". The EndpointSlice controller
// skips a port whose name a pod lacks.
func TestServiceTargets(t *testing.T) {
	const ports = `{port: 80, targetPort: 0}, {port: 81, targetPort: "", protocol: ""}, {port: 82, targetPort: metrics}`
	var got []string
	for _, port := range sampleOf(t, withService("", "image: i", ports)).Workload().Ports {
		got = append(got, port.Address()+" to "+string(port.Target))
	}
	expectJSON(t, got, `["127.0.0.1:80/tcp to 80","127.0.0.1:81/tcp to 81"]`)
}

// apimachinery's Quantity prints a fraction of a byte in thousandths, and Value rounds that up.
func TestMillibytes(t *testing.T) {
	pod := load(t, podWith("volumes: [{name: v, emptyDir: {medium: Memory, sizeLimit: 107374182400m}}]",
		"resources: {limits: {cpu: 1, memory: 1288490188800m}}"))
	expectJSON(t, []int64{pod.Apps[0].Resources.Requests.Memory.Value(), pod.Volumes[0].EmptyDir.SizeLimit.Value()},
		"[1288490189,107374183]")
	expectJSON(t, pod.QOSClass(), `"Guaranteed"`)
}

// The API server decodes into Go structs, where "" is a field that is not set, and then fills in its defaults.
func TestAnEmptyStringIsTheDefault(t *testing.T) {
	const container = `imagePullPolicy: "", terminationMessagePolicy: "", ports: [{containerPort: 80, protocol: ""}],
		livenessProbe: {httpGet: {port: 80, scheme: ""}},
		env: [{name: A, valueFrom: {fieldRef: {apiVersion: "", fieldPath: spec.serviceAccountName}}}]`
	const plain = `ports: [{containerPort: 80}], livenessProbe: {httpGet: {port: 80}}, env: [{name: A, value: old}]`
	expectJSON(t, load(t, podWith(`restartPolicy: "", dnsPolicy: "", serviceAccountName: "", serviceAccount: old`,
		container)), toJSON(t, load(t, podWith("", plain))))
	expectProblem(t, `{restartPolicy: "", apps: [{name: a, command: [run]}]}`, "pod.yaml", `"" is not one of`)
}

// The rules are those of the API server's pod strategy, of the kubelet's prober, and of runc, which skips a capability
// that it does not know.
func TestOddValuesMeanWhatTheyDoOnACluster(t *testing.T) {
	pod := load(t, podWith("terminationGracePeriodSeconds: -5, activeDeadlineSeconds: 2147483647", `
		terminationMessagePath: log, securityContext: {capabilities: {add: [NO_SUCH, KILL, ""], drop: [""]}},
		env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.hugepages-2Mi}}}],
		startupProbe: {httpGet: {port: 80, path: /100%}}, readinessProbe: {httpGet: {port: 80, path: "http://a/b?c"}},
		livenessProbe: {tcpSocket: {port: none}}, lifecycle: {preStop: {httpGet: {port: none}}}`))
	a := pod.Apps[0]
	expectJSON(t, []*manifest.Seconds{pod.TerminationGracePeriodSeconds, pod.ActiveDeadlineSeconds}, "[1,1000000000]")
	expectJSON(t, a.SecurityContext.Capabilities, `{"add":["KILL"]}`)
	expectJSON(t, append(a.Environ(), a.TerminationMessagePath), `["A=0","/log"]`)
	expectJSON(t, []string{a.StartupProbe.HTTPGet.Path, a.ReadinessProbe.HTTPGet.Path}, `["/100%25","/b?c"]`)
	expectJSON(t, a.LivenessProbe == nil && a.Lifecycle.PreStop == nil, "true")
}

// The API reference gives a mode as octal up to 0777 or as decimal up to 511, and JSON has only the second.
func TestDecimalModes(t *testing.T) {
	native := func(mode string) string {
		return "{apps: [{name: a, command: [run]}], volumes: [{name: v, emptyDir: {mode: " + mode + "}}]}"
	}
	for decimal, want := range map[string]manifest.FileMode{
		"0": 0, "256": 0o400, "288": 0o440, "320": 0o500, "365": 0o555, "420": 0o644, "504": 0o770, "511": 0o777,
	} {
		expectJSON(t, load(t, native(decimal)).Volumes[0].EmptyDir.Mode, toJSON(t, want))
	}
	for _, slip := range []string{"111", "400", "440", "444", "500", "644"} {
		expectProblem(t, native(slip), "pod.yaml", slip+" could be octal or decimal")
	}
	pod := load(t, podWith("volumes: [{name: v, emptyDir: {mode: 400}}]", ""))
	expectJSON(t, pod.Volumes[0].EmptyDir.Mode, `"0620"`)
}

// With --image, an earlier podinit ran and stored a workload whatever its image's name.
func TestAStoredTemplateKeepsItsSlips(t *testing.T) {
	template := sampleOf(t, withService("", `image: "i:1"`, "{port: 80}")).Workload().Template
	text := strings.Replace(string(template.Files[0].Text), "i:1", "i:${TAG}", 1)
	opts := inMemory("pod.yaml")
	opts.Workloads = true
	if _, _, err := loadFrom(strings.NewReader(text), opts); err == nil {
		t.Error("a new workload may have the slip")
	}
	template.Files[0].Text = []byte(text)
	template.Images = map[string]*manifest.Image{"i:${TAG}": {Cmd: []string{"run"}}}
	expectJSON(t, compile(t, template).Sample.Apps[0].Argv(), `["run"]`)
}
