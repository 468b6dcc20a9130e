package network

import "testing"

// The kubelet's probe with no host goes to the pod's address, and so names that in its Host header:
// see HTTPGetAction.host in the Kubernetes API reference. An app may admit only the hosts that it expects.
func TestOnlyAKubernetesProbeNamesThePodsAddress(t *testing.T) {
	inLab(t, `
		app='name: app, rootfs: fs, readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1},
			command: [sh, -c, "sleep 1 | nc -l -p 8080 | grep Host: | tr -d \"\\r\""]'
		app=$(echo $app)
		echo "{apiVersion: v1, kind: Pod, metadata: {name: k}, spec: {restartPolicy: Never, containers: [{$app}]}}" >k.yaml
		echo "apps: [{$app}]" >native.yaml
		podinit run -q --net pasta k.yaml
		podinit run -q --net pasta native.yaml`, `
Host: 10.0.2.100:8080
Host: 127.0.0.1:8080`)
}
