package node

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"podinit/internal/podtest"
)

// StartKubelet starts a kubelet on StartContainerd's daemon. It needs the tool "kubelet".
func StartKubelet(t *testing.T, flags ...string) {
	t.Helper()
	startDaemon(t, func() bool { return listPods() != nil }, "kubelet", flags...)
}

func listPods() *corev1.PodList {
	response, err := http.Get("http://127.0.0.1:10255/pods")
	if err != nil {
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	var pods corev1.PodList
	if json.NewDecoder(response.Body).Decode(&pods) != nil {
		return nil
	}
	return &pods
}

// Pod is a pod on the kubelet, in the namespace "default".
type Pod struct {
	t *testing.T
	// name is the kubelet's for it, and file a static pod's manifest.
	name, file string
}

// StaticPod gives the kubelet a manifest whose metadata.name is name.
// Its containers need `imagePullPolicy: Never`, or a tag other than latest.
func StaticPod(t *testing.T, name, manifest string) Pod {
	t.Helper()
	p := Pod{t, name + "-testnode", Scratch(t, "pods/"+name+".yaml")}
	draft := Scratch(t, name+".draft")
	must(t, os.WriteFile(draft, []byte(manifest), 0o644), os.Rename(draft, p.file))
	return p
}

// Remove has the kubelet stop a static pod gracefully.
func (p Pod) Remove() { must(p.t, os.Remove(p.file)) }

// Await waits for a status that is as wanted, and returns it.
func (p Pod) Await(what string, wanted func(corev1.PodStatus) bool) (status corev1.PodStatus) {
	p.t.Helper()
	arrived := false
	defer func() {
		if !arrived {
			p.t.Logf("the last status of %s: %s", p.name, &status)
		}
	}()
	Await(p.t, what, func() bool {
		if pods := listPods(); pods != nil {
			for _, pod := range pods.Items {
				if pod.Name == p.name {
					status = pod.Status
					arrived = wanted(status)
				}
			}
		}
		return arrived
	})
	return status
}

// AwaitEnd waits until the pod has succeeded or failed.
func (p Pod) AwaitEnd() corev1.PodStatus {
	p.t.Helper()
	return p.Await("the pod's end", func(s corev1.PodStatus) bool {
		return s.Phase == corev1.PodSucceeded || s.Phase == corev1.PodFailed
	})
}

// Logs returns what a container's runs have written, stdout and stderr together.
func (p Pod) Logs(container string) string {
	files, _ := filepath.Glob("/var/log/pods/default_" + p.name + "_*/" + container + "/*.log")
	var logs strings.Builder
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			// The time, the stream, whether the line is partial, and the text.
			if fields := strings.SplitN(line, " ", 4); len(fields) == 4 {
				logs.WriteString(fields[3])
			}
		}
	}
	return logs.String()
}

// StartCluster starts an API server, and a kubelet that joins it. There is no
// scheduler, so a pod needs `nodeName: testnode`. It needs the tool "api-server" too.
func StartCluster(t *testing.T) {
	t.Helper()
	podtest.Need(t, "openssl", "curl")
	startDaemon(t, func() bool {
		_, err := os.Stat(Scratch(t, "kubeconfig"))
		return err == nil && callAPI(t, "/api/v1/namespaces/default").Code == 0
	}, "api-server")
	StartKubelet(t, "--kubeconfig", "kubeconfig")
}

func callAPI(t *testing.T, route string, flags ...string) Result {
	t.Helper()
	token, err := os.ReadFile(Scratch(t, "token"))
	must(t, err)
	return Run(t, append([]string{
		"curl",
		"--silent",
		"--fail-with-body",
		"--noproxy",
		"*",
		"--cacert",
		Scratch(t, "api.crt"),
		"--oauth2-bearer",
		strings.TrimSpace(string(token)),
		"https://127.0.0.1:6443" + route,
	}, flags...)...)
}

// Create gives the API server an object, at a route such as /apis/node.k8s.io/v1/runtimeclasses.
func Create(t *testing.T, route, manifest string) {
	t.Helper()
	callAPI(
		t,
		route+"?fieldValidation=Strict",
		"--header",
		"Content-Type: application/yaml",
		"--data-raw",
		manifest,
	).Exits(0)
}

// ClusterPod is StaticPod by way of the API server.
func ClusterPod(t *testing.T, name, manifest string) Pod {
	t.Helper()
	Create(t, "/api/v1/namespaces/default/pods", manifest)
	return Pod{t: t, name: name}
}
