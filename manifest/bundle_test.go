package manifest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"podinit/manifest"
)

const bundleSample = "testdata/bundle/config.json"

func TestBundleAsAPod(t *testing.T) {
	pod := loadWith(t, readFile(t, bundleSample),
		testOptions{File: "config.json", Dir: "/bundles/My_Tool", Options: manifest.Options{SkipFiles: true}})
	checkLoadedPod(t, pod)
	expectJSON(t, fmt.Sprintln(pod.Name, pod.Hostname, pod.HostNetwork, pod.HostIPC, *pod.ShareProcessNamespace),
		`"my-tool tool true false false\n"`)
	expectJSON(t, pod.SecurityContext,
		`{"sysctls":[{"name":"kernel.msgmax","value":"4096"}],"supplementalGroupsPolicy":"Strict"}`)
	expectJSON(t, pod.Volumes,
		`[{"name":"bundle-mount-1","emptyDir":{"medium":"Memory","sizeLimit":"4Mi","mode":"0700","uid":7}},`+
			`{"name":"bundle-mount-2","hostPath":{"path":"/bundles/My_Tool/config.json","recursive":false}}]`)
	a := pod.Apps[0]
	expectJSON(t, [][]string{a.Argv(), a.Environ()}, `[["sh","-c","echo $$ $(MODE)"],["MODE=a=$(B)","TERM=dumb"]]`)
	expectJSON(t, fmt.Sprintln(a.Rootfs, a.WorkingDir, a.CreateWorkingDir, *a.OOMScoreAdj, a.Annotations),
		`"/bundles/My_Tool/rootfs /work true -5 map[team:ops]\n"`)
	expectJSON(t, a.VolumeMounts,
		`[{"name":"bundle-mount-1","mountPath":"/scratch"},{"name":"bundle-mount-2","mountPath":"/etc/tool.json",`+
			`"readOnly":true}]`)
	expectJSON(t, a.Rlimits, `{"core":{"soft":0,"hard":-1},"nofile":{"soft":64,"hard":128}}`)
	expectJSON(t, a.Resources,
		`{"limits":{"cpu":"0.500000","memory":"33554432","pids":"20"},"requests":{"cpu":"500m","memory":"1048576"}}`)
	expectJSON(t, seccompVerdicts(t, a.SecurityContext.SeccompProfile, "mkdir", "mount"), `"ERRNO13 ALLOW"`)
	a.SecurityContext.SeccompProfile = nil
	expectJSON(t, a.SecurityContext,
		`{"runAsUser":7,"runAsGroup":8,"readOnlyRootFilesystem":true,"allowPrivilegeEscalation":false,`+
			`"capabilities":{"add":["KILL","NET_BIND_SERVICE"],"drop":["ALL"]},"supplementalGroups":[9],`+
			`"ambientCapabilities":["NET_BIND_SERVICE"],`+
			`"maskedPaths":["/proc/kcore"],"readonlyPaths":[]}`)
}

func TestBundleAsAnApp(t *testing.T) {
	pod := loadWith(t, `
volumes: [{name: v}]
apps:
- name: a
  bundle: bundle
  command: [own, $(TERM)]
  env: {TERM: vt100, NEW: 1}
  volumeMounts: [{name: v, mountPath: /v}]
  resources: {limits: {pids: 5}}
groups: [{name: g, members: [{name: b, bundle: bundle}]}]`, inTestdata(t, "pod.yaml"))
	checkLoadedPod(t, pod)
	a, b := pod.Apps[0], pod.Apps[1]
	expectJSON(t, [][]string{a.Argv(), a.Environ(), b.Environ()},
		`[["own","vt100"],["MODE=a=$(B)","TERM=vt100","NEW=1"],["MODE=a=$(B)","TERM=dumb"]]`)
	expectJSON(t, a.Resources.Limits, `{"cpu":"0.500000","memory":"33554432","pids":"5"}`)
	expectJSON(t,
		fmt.Sprintln(a.Bundle == "", len(a.VolumeMounts), len(b.VolumeMounts), len(pod.Volumes), pod.HostNetwork,
			pod.Hostname, pod.Irrelevant[:2]),
		`"true 3 2 5 false pod [bundle/config.json hostname bundle/config.json linux.namespaces]\n"`)
	expectJSON(t, fmt.Sprintln(pod.SecurityContext.Sysctls, pod.SecurityContext.SupplementalGroupsPolicy),
		`"[{kernel.msgmax 4096} {kernel.msgmax 4096}] Strict\n"`)

	inKubernetes := loadWith(t, strings.Replace(podWith("", ""), "image: i", "bundle: bundle", 1),
		inTestdata(t, "pod.yaml"))
	expectJSON(t, inKubernetes.Apps[0].Argv(), `["sh","-c","echo $$ $(MODE)"]`)
}

func TestBundlesOfOtherRuntimes(t *testing.T) {
	for _, runtime := range []string{"runc", "crun"} {
		t.Run(runtime, func(t *testing.T) {
			if _, err := exec.LookPath(runtime); err != nil {
				t.Skip(err)
			}
			spec := exec.Command(runtime, "spec")
			spec.Dir = t.TempDir()
			out, err := spec.CombinedOutput()
			if err != nil || os.Mkdir(filepath.Join(spec.Dir, "rootfs"), 0o755) != nil {
				t.Fatalf("%v: %s", err, out)
			}
			pod, warnings, err := loadFrom(strings.NewReader("apps: [{name: a, bundle: .}]"),
				testOptions{File: "pod.yaml", Dir: spec.Dir})
			if err != nil || len(warnings) != 1 ||
				warnings[0].File != "config.json" || warnings[0].Field != "process.terminal" {
				t.Fatalf("errors: %v\nwarnings: %v", err, warnings)
			}
			expectJSON(t, pod.Apps[0].Argv(), `["sh"]`)
		})
	}
}

// loadBundle reads a small config.json of that version, with more members for its process and its resources.
func loadBundle(version, process, resources string) (*manifest.Pod, string, error) {
	config := fmt.Sprintf(`{"ociVersion": %q, "root": {"path": "."}, "process": {"args": ["sh"], %s},
		"linux": {"namespaces": [{"type": "pid"}], "resources": {%s}}}`, version, process, resources)
	options := testOptions{File: "config.json", Dir: "/tool", Options: manifest.Options{SkipFiles: true}}
	pod, warnings, err := loadFrom(strings.NewReader(config), options)
	return pod, fmt.Sprint(warnings), err
}

// runtime-spec 1.3 made a pids limit of 0 a limit (config-linux.md, "PIDs"). For the other
// resources, runc takes 0 and -1 for none in every version, and Docker writes them.
func TestBundleResourcesThatMeanNone(t *testing.T) {
	const unset = `"memory": {"limit": 0, "swap": 0, "reservation": -1, "swappiness": 18446744073709551615},
		"cpu": {"shares": 0, "quota": -1, "period": 0}, "blockIO": {"weight": 0}`
	for _, c := range []struct {
		version, pids string
		want          manifest.Quantity
	}{
		{"1.0.2-dev", `{"limit": 0}`, ""},
		{"1.2.1", `{"limit": 0}`, ""},
		{"1.3.0", `{"limit": 0}`, "1"},
		{"1.3.0", `{"limit": -1}`, ""},
		{"1.3.0", `{}`, ""},
	} {
		pod, _, err := loadBundle(c.version, `"cwd": "/"`, unset+`, "pids": `+c.pids)
		if err != nil {
			t.Fatal(err)
		}
		if got := pod.Apps[0].Resources.Limits; got.Pids != c.want || got.Memory != "" || got.CPU != "" {
			t.Errorf("%s with pids %s: the limits are %+v", c.version, c.pids, got)
		}
	}
	if _, _, err := loadBundle("1.3.0", `"cwd": "/"`, `"blockIO": {"weight": 10}`); err == nil {
		t.Error("a block I/O weight was accepted")
	}
}

// Since runtime-spec 1.1 (config.md, "Linux Process"), a capability that cannot be granted is a warning.
func TestBundleWithAnUnknownCapability(t *testing.T) {
	const process = `"capabilities": {"bounding": ["CAP_KILL", "CAP_FUTURE"]}`
	pod, warnings, err := loadBundle("1.1.0", process, "")
	if err != nil || !strings.Contains(warnings, "FUTURE") {
		t.Fatalf("errors: %v\nwarnings: %s", err, warnings)
	}
	expectJSON(t, pod.Apps[0].SecurityContext.Capabilities.Add, `["KILL"]`)
	if _, _, err := loadBundle("1.0.2", process, ""); err == nil || !strings.Contains(err.Error(), "FUTURE") {
		t.Errorf("version 1.0.2: %v", err)
	}
}
