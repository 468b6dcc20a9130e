package shim

import (
	"path"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/manifest"
)

// FuzzSandboxAnnotations reads what CRI passes on from a Pod. Its name and namespace become paths on the node.
func FuzzSandboxAnnotations(f *testing.F) {
	f.Add("apps: [{name: web, after: [db]}]", "shop.example", "default", "30")
	f.Add("apps: [{name: a, aftr: b}]", "../..", "/", "-1")
	f.Fuzz(func(t *testing.T, text, name, namespace, grace string) {
		annotations := map[string]string{
			manifest.SpecAnnotation: text,
			podNameAnnotation:       name,
			podNamespaceAnnotation:  namespace,
			graceAnnotation:         grace,
		}
		if got := graceOf(&specs.Spec{Annotations: annotations}); got < 0 {
			t.Errorf("a grace period of %v", got)
		}
		policy, err := loadPolicy(annotations)
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Errorf("an event has one line: %q", err)
			}
			return
		}
		if key := policy.pod.Identity().Key(); strings.Contains(key, "/") || strings.Trim(key, ".") == "" {
			t.Errorf("%q is no name for a directory", key)
		}
	})
}

// FuzzBundlePaths reads the paths in which the shim looks for a task's pid and for the kubelet's files.
func FuzzBundlePaths(f *testing.F) {
	f.Add("/proc/12/ns/pid", "web")
	f.Add("/var/lib/kubelet/pods/uid/containers/web/0a1b", "web")
	f.Fuzz(func(t *testing.T, name, container string) {
		if pid, kind, ok := parseNamespacePath(name); ok {
			if again, sameKind, _ := parseNamespacePath(namespacePath(pid, kind)); again != pid || sameKind != kind {
				t.Errorf("%q is read as %d %q, and then as %d %q", name, pid, kind, again, sameKind)
			}
		}
		log := terminationLogOf(&specs.Spec{Mounts: []specs.Mount{{Source: name}}}, container)
		if log != "" && !strings.Contains(path.Clean(string(log))+"/", "/containers/"+container+"/") {
			t.Errorf("%q is taken for the termination log of %q", log, container)
		}
	})
}
