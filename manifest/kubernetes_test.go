package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"podinit/manifest"
	"podinit/manifest/loader"
)

// podWith is a Pod with these extra fields in its spec and in its one container.
func podWith(spec, container string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: i, " + container +
		"}], " + spec + "}}\n"
}

func TestKubernetesDefaults(t *testing.T) {
	const backoff = `"backoff":{"initialSeconds":10,"maxSeconds":300,"resetSeconds":600}`
	expectJSON(t, load(t, podWith("volumes: [{name: v}]", "")).Redacted(),
		`{"version":1,"name":"p","namespace":"default","dialect":"kubernetes","exitPolicy":"untilAll",`+
			`"restartPolicy":"Always",`+backoff+
			`,"terminationGracePeriodSeconds":30,"hostname":"p","shareProcessNamespace":false,`+
			`"volumes":[{"name":"v","emptyDir":{"mode":"0777"}}],`+
			`"apps":[{"name":"a","role":"main","image":"i","imagePullPolicy":"Always","createWorkingDir":true,`+
			`"securityContext":{"seccompProfile":{"type":"RuntimeDefault"}},"onExit":"restart",`+
			`"onFailure":"restart","restartPolicy":"Always",`+backoff+
			`,"terminationGracePeriodSeconds":30,"terminationMessagePath":"/dev/termination-log",`+
			`"terminationMessagePolicy":"File"}]}`)
}

func TestKubernetesSample(t *testing.T) {
	opts := inMemory("pod.yaml")
	opts.Machine.CPUs = 16
	pod := loadWith(t, readFile(t, kubernetesSample), opts)
	checkLoadedPod(t, pod)
	web := pod.Apps[2]
	expectJSON(t, []manifest.Role{pod.Apps[0].Role, pod.Apps[1].Role, web.Role}, `["init","sidecar","main"]`)
	expectJSON(t, web.Environ(),
		`["CFG_colour=$(POD)-blue","pin=s3cret-pin","token=s3cret-token","POD=shop","CPUS=4000",`+
			`"COLOUR=$(POD)-blue","TOKEN=s3cret-token","URL=http://shop/s3cret-token"]`)
	expectJSON(t, web.Argv(), `["serve","--token","s3cret-token","--colour","$(POD)-blue"]`)
	expectJSON(t, web.VolumeMounts[0].SubPath, `"shop/s3cret-token"`)
	for i, want := range []string{
		`[{"path":"a/colour","content":"$(POD)-blue","mode":"0400"},` +
			`{"path":"logo.png","content":{"base64":"AP8="},"mode":"0440"}]`,
		`[{"path":"token","content":"s3cret-token","mode":"0400","secret":true}]`,
		`[{"path":"labels","content":"app=\"shop\"\ntier=\"café\"","mode":"0444"},` +
			`{"path":"memory","content":"32","mode":"0400"}]`,
		`[{"path":"colour","content":"$(POD)-blue","mode":"0440"},{"path":"pin","content":"s3cret-pin",` +
			`"mode":"0440","secret":true},` +
			`{"path":"annotations","content":"owner=\"Zoë \\\"Z\\\"\"","mode":"0440"}]`,
	} {
		expectJSON(t, pod.Volumes[3+i].Files.Items, want)
	}
}

func TestDownwardAPI(t *testing.T) {
	opts := inMemory("pod.yaml")
	opts.Name, opts.Machine = "renamed", manifest.Machine{
		Name:         "box",
		CPUs:         3,
		MemoryBytes:  5 << 30,
		StorageBytes: 7000,
	}
	value := func(resources, source string) (string, *manifest.Pod) {
		text := podWith("serviceAccountName: robot, nodeName: far",
			"resources: {"+resources+"}, env: [{name: V, valueFrom: {"+source+"}}]")
		pod, _, err := loadFrom(strings.NewReader(strings.Replace(text, "name: p", "name: p, labels: {a.b/c: d}", 1)),
			opts)
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimPrefix(pod.Apps[0].Environ()[0], "V="), pod
	}
	for path, want := range map[string]string{
		"metadata.name":                "renamed",
		"metadata.namespace":           "default",
		"metadata.labels['a.b/c']":     "d",
		"metadata.annotations['none']": "",
		"spec.nodeName":                "box",
		"spec.serviceAccountName":      "robot",
		"status.podIP":                 "127.0.0.1",
		"status.hostIPs":               "127.0.0.1",
	} {
		if got, _ := value("", fmt.Sprintf("fieldRef: {fieldPath: %q}", path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	first, pod := value("", "fieldRef: {fieldPath: metadata.uid}")
	second, _ := value("", "fieldRef: {fieldPath: metadata.uid}")
	if first != pod.UID || len(first) != 36 || first == second {
		t.Errorf("got the uids %s and %s, and the first pod has %s", first, second, pod.UID)
	}
	for _, c := range []struct{ resources, ref, want string }{
		{"", "limits.cpu", "3"}, {"", "limits.memory, divisor: 1Gi", "5"}, {"", "requests.memory", "0"},
		{"", "limits.ephemeral-storage", "7000"}, {"limits: {cpu: 1001m}", `limits.cpu, divisor: "0"`, "2"},
		{"limits: {cpu: 250m}", "requests.cpu, divisor: 1m", "250"}, {"limits: {cpu: 0}", "limits.cpu", "3"},
		{"limits: {memory: 64M}", "requests.memory, divisor: 1Mi", "62"},
		{"limits: {ephemeral-storage: 1Ki}", "requests.ephemeral-storage", "1024"},
	} {
		if got, _ := value(c.resources, "resourceFieldRef: {resource: "+c.ref+"}"); got != c.want {
			t.Errorf("%s with {%s}: got %s, want %s", c.ref, c.resources, got, c.want)
		}
	}
}

func TestHandlersSeeWhatTheKubeletShowsThem(t *testing.T) {
	const exec = "{exec: {command: [run, $(A), $(B), $(C), $$]}}"
	a := load(t, podWith("", "env: [{name: A, value: one}, {name: B, value: $(A)}, "+
		"{name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],"+
		"livenessProbe: "+exec+", lifecycle: {preStop: "+exec+"}")).Apps[0]
	expectJSON(t, a.Expand(a.LivenessProbe.Exec.Command), `["run","one","$(A)","","$"]`)
	expectJSON(t, a.Expand(a.Lifecycle.PreStop.Exec.Command), `["run","$(A)","$(B)","$(C)","$$"]`)
}

func TestQOSClass(t *testing.T) {
	const both = "resources: {limits: {cpu: 1, memory: 1Gi}}"
	for text, want := range map[string]string{
		podWith("", ""): "BestEffort", podWith("", "resources: {limits: {cpu: 0}}"): "BestEffort",
		podWith("", both): "Guaranteed", podWith(both, ""): "Guaranteed",
		podWith("", "resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 1000m, memory: 1024Mi}}"): "Guaranteed",
		podWith("", "resources: {limits: {cpu: 1, memory: 1Gi}, requests: {memory: 0}}"):                  "Burstable",
		podWith("", "resources: {requests: {cpu: 1m}}"):                                                   "Burstable",
		podWith("initContainers: [{name: b, image: i}]", both):                                            "Burstable",
	} {
		if got := load(t, text).QOSClass(); got != want {
			t.Errorf("got %s, want %s for %s", got, want, text)
		}
	}
}

func TestPodRequestsWhatItsContainersDo(t *testing.T) {
	pod := load(t, podWith("resources: {limits: {cpu: 1, memory: 1Mi}}, initContainers: ["+
		"{name: side, image: i, restartPolicy: Always, resources: {requests: {cpu: 100m, memory: 10}}},"+
		"{name: init, image: i, resources: {limits: {cpu: 500m}}}]", "resources: {requests: {cpu: 200m, memory: 5}}"))
	expectJSON(t, pod.Resources.Requests, `{"cpu":"600m","memory":"15"}`)
	expectJSON(t, pod.QOSClass(), `"Burstable"`)
}

func TestOwnFieldsInlineOrInTheAnnotation(t *testing.T) {
	const lifecycle = "lifecycle: {preStop: {sleep: {seconds: 1}}"
	inline := load(t, podWith(
		"restartPolicy: Never, exitPolicy: onAny, groups: [{name: g, members: [a]}]",
		"onFailure: restart, env: [{name: A, value: 1}], rlimits: {core: 0}, "+lifecycle+
			", preStart: {sleep: {seconds: 2}}}",
	))
	const spec = "{restartPolicy: Never, exitPolicy: onAny, groups: [{name: g, members: [a]}], " +
		"apps: [{name: a, onFailure: restart, env: {A: 1}, rlimits: {core: 0}, tty: null, " +
		"lifecycle: {preStart: {sleep: {seconds: 2}}}}]}"
	annotated := load(t, strings.Replace(podWith("restartPolicy: Always", "tty: true, "+lifecycle+"}"),
		"name: p", "name: p, annotations: {podinit/spec: '"+spec+"'}", 1)).Redacted()
	expectJSON(t, annotated, toJSON(t, inline.Redacted()))
	expectJSON(t, []string{string(inline.ExitPolicy), string(inline.Apps[0].OnFailure), inline.Groups[0].Name},
		`["onAny","restart","g"]`)
}

func TestWhatAClusterAddsIsIrrelevant(t *testing.T) {
	pod := load(t, `
apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- {apiVersion: v1, kind: Service, metadata: {name: p}}
- apiVersion: v1
  kind: Pod
  metadata: {name: p, uid: 1-2, creationTimestamp: null, managedFields: [{manager: kubectl}]}
  spec:
    nodeName: far
    enableServiceLinks: false
    priority: 0
    tolerations: [{operator: Exists}]
    containers:
    - name: a
      image: i
      resources: {}
      volumeMounts: [{name: kube-api-access-x1, mountPath: /var/run/secrets}, {name: v, mountPath: v}]
    volumes:
    - name: kube-api-access-x1
      projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: kube-root-ca.crt}}]}
    - {name: v, persistentVolumeClaim: {claimName: c}}
  status: {phase: Running}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {resources: {requests: {storage: 1Gi}}}}
`)
	expectJSON(t, strings.ReplaceAll(strings.Join(pod.Irrelevant, ", "), "items[1].", ""),
		`"spec.volumes[0], spec.containers[0].volumeMounts[0], `+
			`metadata.uid, metadata.managedFields, spec.nodeName, spec.tolerations, status, `+
			`Service/p"`)
	expectJSON(t, pod.Apps[0].VolumeMounts, `[{"name":"v","mountPath":"/v"}]`)
	expectJSON(t, pod.Volumes, `[{"name":"v","persistentVolumeClaim":{"claimName":"c"}}]`)
}

func TestUncheckedHostPathIsMade(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	pod := loadWith(t, podWith("volumes: [{name: a, hostPath: {path: new}}, {name: b, hostPath: {path: file}}]", ""),
		testOptions{Dir: dir})
	expectJSON(t, []manifest.HostPathType{pod.Volumes[0].HostPath.Type, pod.Volumes[1].HostPath.Type},
		`["DirectoryOrCreate",""]`)
}

func TestKubernetesAsPeopleWriteIt(t *testing.T) {
	const configMap = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, ` +
		`"data": {"on": "yes", "n": "1.10", "none": ""}}`
	const metadata, spec = `"metadata": {"name": "p"}`,
		`"spec": {"hostIPC": true, "volumes": [{"name": "v", "configMap": {"name": "c", "defaultMode": 384}}],
		"containers": [{"name": "a", "image": "i", "args": ["80"], "env": [{"name": "A", "value": "no"}]},
			{"name": "b", "image": "i", "args": ["80"]}]}`
	const pod = `{"apiVersion": "v1", "kind": "Pod", ` + metadata + ", " + spec + "}"
	want := toJSON(t, load(t, pod+"\n---\n"+configMap))
	for name, text := range map[string]string{
		"a stream of JSON": configMap + "\n" + pod,
		"a List":           `{"apiVersion": "v1", "kind": "List", "items": [` + pod + "," + configMap + "]}",
		"a PodList": `{"apiVersion": "v1", "kind": "PodList", "items": [{` + metadata + ", " + spec + "}]}" +
			configMap,
		"empty documents": "---\n---\n# Source: empty.yaml\n---\n" + pod + "\n...\n---\nnull\n---\n" +
			configMap + "\n---",
		"KYAML": "---\n{\n apiVersion: \"v1\", # comment\n kind: \"Pod\",\n " + metadata + ",\n " + spec +
			",\n}\n---\n" + configMap,
		"anchors and bare values": `
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  hostIPC: yes
  volumes: [{name: v, configMap: {name: c, defaultMode: 0600}}]
  containers:
  - &a {name: a, image: i, args: [80], env: [{name: A, value: no}]}
  - {<<: *a, name: b, env: ~}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: c}
data:
  on: yes
  n: 1.10
  none:`,
	} {
		t.Run(name, func(t *testing.T) { expectJSON(t, load(t, text), want) })
	}
}

func sources(texts ...string) []manifest.Source {
	var all []manifest.Source
	for i, text := range texts {
		all = append(all, manifest.Source{File: fmt.Sprintf("%c.yaml", 'a'+i), Dir: "/pods", Text: []byte(text)})
	}
	return all
}

func TestSeveralFiles(t *testing.T) {
	const native = "apps: [{name: a, command: [run]}]"
	pod := podWith("", "envFrom: [{configMapRef: {name: c}}]")
	configMap := func(data string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {" + data + "}}\n"
	}
	other := strings.Replace(pod, "name: p", "name: q", 1) + configMap("K: theirs")
	for _, c := range []struct {
		files          []string
		workload, want string
	}{
		{[]string{configMap("K: v"), pod}, "", "[K=v]"},
		{[]string{other, pod + configMap("K: mine")}, "p", "[K=mine]"},
		{[]string{other, pod}, "pod/p", "[K=theirs]"},
		{[]string{pod, configMap("K: [v]")}, "", "b.yaml:2:63: data.K: expected a string, got a list"},
		{[]string{pod + configMap("K: v"), configMap("K: w")}, "",
			"ConfigMap/c is defined twice, at a.yaml:3 and b.yaml:2"},
		{[]string{pod, "a: ["}, "", "b.yaml:2:1: invalid YAML"},
		{[]string{native, native}, "", "a.yaml:1:1: this file is a whole pod"},
		{[]string{native}, "p", "--workload chooses among Kubernetes objects"},
	} {
		loaded, _, err := loader.Load(sources(c.files...), manifest.Options{Workload: c.workload}, nil)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(loaded.Apps[0].Environ())
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
			t.Errorf("got %s\nwant %s", got, c.want)
		}
	}

	errorCounts := func(workload string, files ...string) (counts []int) {
		reports, err := loader.Validate(sources(files...), manifest.Options{Workload: workload}, nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, report := range reports {
			counts = append(counts, len(report.Errors))
		}
		return counts
	}
	expectJSON(t, errorCounts("", native, pod, configMap("K: v"), podWith("", ""), "apps: []", native), "[0,0,0,0,1,0]")
	expectJSON(t, errorCounts("", pod+configMap("K: mine"), other), "[0,0]")
	expectJSON(t, errorCounts("", pod, configMap("K: [v]")), "[0,1]")
	expectJSON(t, errorCounts("q", native, podWith("colour: blue", ""), other), "[0,0,0]")
	expectJSON(t, errorCounts("none", other), "[1]")
	expectJSON(t, errorCounts("", configMap("K: v")), "[1]")
}
