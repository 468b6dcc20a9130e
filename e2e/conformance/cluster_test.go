//go:build conformance

package conformance

import (
	"strings"
	"testing"

	"podinit/internal/podtest/node"
)

// TestRuntimeClass needs an API server, without which a kubelet knows no classes.
// runc stays the node's default.
func TestRuntimeClass(t *testing.T) {
	needPodinit(t)
	node.Sandboxed(t, func(t *testing.T) {
		node.StartContainerd(t, strings.ReplaceAll(snippet(t, "/etc/containerd/config.toml"), runtimePath(t),
			debugging(t)), node.Busybox(t))
		node.StartCluster(t)
		node.Create(t, "/apis/node.k8s.io/v1/runtimeclasses", snippet(t, "runtime-class.yaml"))
		const class = "\n  runtimeClassName: podinit"
		start := func(t *testing.T, name, manifest string) node.Pod {
			return node.ClusterPod(t, name,
				strings.Replace(manifest, "\nspec:\n", "\nspec:\n  nodeName: testnode\n", 1))
		}
		runAll(t, map[string]func(*testing.T){
			"plain": func(t *testing.T) {
				expectPlainEnd(t, start(t, "plain", podManifest("plain", "", class+plainSpec)))
			},
			"chosen": func(t *testing.T) {
				expectFastPod(t, start(t, "chosen", podManifest("chosen", "", class+probedSpec)))
			},
			"supervised": func(t *testing.T) { expectGuidesPod(t, start(t, "shop", snippet(t, "shop.yaml"))) },
			"not-chosen": func(t *testing.T) {
				expectPlainEnd(t, start(t, "other", podManifest("other", "restartPolicy: OnFailure", plainSpec)))
			},
		})
	}, "kubelet", "api-server")
}
