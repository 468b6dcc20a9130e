package everyday

import (
	"os"
	"regexp"
	"syscall"
	"testing"
)

const withData = "volumes: [{name: d, persistentVolumeClaim: {claimName: data}}],"

const mountsData = "volumeMounts: [{name: d, mountPath: /data}]"

func TestOneNameInTwoNamespaces(t *testing.T) {
	h := newHost(t)
	manifest := pod(withData, mountsData, "echo $WHO >>/data/who; echo I am $WHO")
	h.Equal(h.start("web", manifest, "-n", "shop", "-e", "WHO=shop"), "web.shop")
	h.Equal(h.out("logs", "web"), "I am shop\n")
	h.Equal(h.start("web", manifest, "-e", "WHO=default"), "web.default")

	h.refused("web is in several namespaces: default, shop; choose one with -n, or write web.default", "stop", "web")
	h.refused("several namespaces", "exec", "web/main", "--", "true")
	h.Equal(h.sh("web.shop/main", "cat /data/who; hostname"), "shop\nweb\n")
	h.Equal(h.out("-n", "default", "exec", "web", "--", "cat", "/data/who"), "default\n")
	h.Equal(h.out("logs", "-n", "shop"), "I am shop\n")
	h.Equal(h.out("logs", "-n", "0", "web.shop"), "")
	h.refused("there are no pods in the namespace other", "status", "-n", "other", "web")
	h.refused(`no pod in the namespace shop named "web.default"`, "status", "-n", "shop", "web.default")

	h.Contains(words(h.out("ps")), "NAMESPACE POD READY", "default web 1/1", "shop web 1/1")
	h.Equal(h.out("ps", "-q"), "web.default\nweb.shop\n")
	h.Equal(h.out("ps", "-q", "-n", "shop"), "web.shop\n")
	h.Contains(h.out("metrics"), `{namespace="shop",pod="web",`, `{pod="web",`)
	h.Equal(words(h.out("__complete", "stop", "-n", "")), "default shop")
	h.Equal(words(h.out("__complete", "rm", "w")), "web.default web.shop")
	h.Equal(words(h.out("__complete", "exec", "-n", "shop", "web/")), "web/main")

	h.Do(0, "stop", "web.shop")
	h.Do(0, "start", "-n", "shop", "web")
	h.Do(0, "wait", "web.shop", "--for", "ready")
	h.Equal(h.sh("web.shop", "cat /data/who"), "shop\nshop\n")
	h.Do(0, "stop", "web.shop", "web.default")
	h.Equal(h.out("gc", "-n", "shop"), "web.shop\n")
	h.Equal(h.out("ps", "-q"), "web\n")
}

func TestAFileThatNamesAnotherNamespace(t *testing.T) {
	h := newHost(t)
	h.Write("native.yaml", pod("namespace: shop,", "", ""))
	h.Write("web.yaml", deployment("name: web, namespace: shop", 1, "", ""))
	for _, command := range []string{"run", "apply", "validate", "plan"} {
		for file, place := range map[string]string{"native.yaml": "native.yaml:1:", "web.yaml": "web.yaml:3:"} {
			out, err := h.Command(command, "-n", "other", file).CombinedOutput()
			h.Contains(string(out), place, `namespace: is "shop", but --namespace is "other"`)
			if err == nil {
				t.Errorf("%s %s succeeded", command, file)
			}
		}
	}
	h.Equal(h.out("ps", "-q"), "")
	h.Do(0, "validate", "-n", "shop", "native.yaml")
}

func TestWorkloadsOfOneNameInTwoNamespaces(t *testing.T) {
	h := newHost(t)
	const namespace = "env: [{name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]"
	for _, name := range []string{"a", "b"} {
		h.Equal(h.start("web", deployment("name: web", 1, namespace, ""), "-n", name), "web."+name)
	}
	h.refused("web is in several namespaces: a, b", "scale", "deployment/web", "2")
	h.Do(0, "scale", "-n", "b", "web", "2")
	h.Do(0, "rollout", "status", "web.b")
	h.Equal(h.sh("deployment/web.a", "echo $NS"), "a\n")
	h.Contains(words(h.out("ps")), "a web Deployment 1/1", "b web Deployment 2/2")
	h.Contains(h.out("status", "web.b"), "web-")
	if items := decode[list](h, "ps", "-n", "b").Items; len(items) != 3 || items[2].Metadata.Namespace != "b" {
		t.Errorf("ps -n b lists %+v", items)
	}
	h.Do(0, "stop", "web.a")
	h.Do(0, "start", "web.a")
	h.Do(0, "wait", "web.a", "--for", "ready")
	h.Equal(h.sh("web.a", "echo $NS"), "a\n")
	h.Do(0, "rm", "--force", "web.a")
	h.Equal(h.sh("web", "echo $NS"), "b\n")
}

func TestResumeOfOneNamespace(t *testing.T) {
	h := newHost(t)
	for _, namespace := range []string{"a", "b"} {
		name := h.start("web", pod("", "", ""), "-n", namespace)
		h.Must(syscall.Kill(decode[inspection](h, "inspect", name).Pid, syscall.SIGKILL))
		_ = h.Command("wait", name).Run()
	}
	h.Contains(words(h.out("ps")), "a web 0/0 Lost")
	h.Equal(h.out("resume", "-n", "b"), "pod/web.b resumed\n")
	h.Equal(h.out("resume"), "pod/web.a resumed\n")
	h.Equal(h.out("ps", "-q"), "web.a\nweb.b\n")
}

// An earlier release stored a pod under its bare name, with no namespace in its state.
func TestAPodUnderItsBareName(t *testing.T) {
	h := newHost(t)
	manifest := pod("namespace: shop,", "", "echo hello")
	h.Do(0, "stop", h.start("web", manifest))
	h.Must(os.Rename(h.Path("state/pods/web.shop"), h.Path("state/pods/web")))
	const state = "state/pods/web/state.json"
	h.Write(state, regexp.MustCompile(`"namespace":"shop",`).ReplaceAllString(h.Read(state), ""))

	h.Equal(h.out("ps", "-q", "-n", "shop"), "web.shop\n")
	h.Equal(h.out("ps", "-q", "-n", "default"), "")
	h.Equal(h.out("logs", "web.shop"), "hello\n")
	h.Do(0, "start", "web.shop")
	h.refused("is already running", "run", "-d", "web.yaml")
	h.Equal(h.out("ps", "-q"), "web.shop\n")

	// A pod of the default namespace leaves it its directory, even while it is down.
	h.Do(0, "stop", "web")
	h.Equal(h.start("web", pod("", "", "echo other")), "web.default")
	h.Do(0, "stop", "web.default")
	h.Do(0, "start", "web.default", "web.shop")
	h.Do(0, "wait", "web.default", "--for", "ready")
	h.Equal(h.out("logs", "web.default"), "other\n")
	h.Equal(h.out("ps", "-q"), "web.shop\nweb.default\n")
}
