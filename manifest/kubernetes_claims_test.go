package manifest_test

import (
	"fmt"
	"strings"
	"testing"
)

func podOnClaim(objects ...string) string {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: shop}, spec: {
  volumes: [{name: d, persistentVolumeClaim: {claimName: data}}], containers: [{name: a, image: i}]}}`
	return strings.Join(append([]string{pod}, objects...), "\n---\n")
}

func claimNamed(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {%s}}", name, spec)
}

func volumeNamed(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s, labels: {disk: %[1]s}}, "+
		"spec: {hostPath: {path: /%[1]s}, %s}}", name, spec)
}

func TestAClaimIsBoundAsKubernetesBindsIt(t *testing.T) {
	small, large := volumeNamed("small", "capacity: {storage: 1Gi}"), volumeNamed("large", "capacity: {storage: 9Gi}")
	for want, objects := range map[string][]string{
		"/small, the smallest that fits": {claimNamed("data", ""), large, small},
		"/large, by size":                {claimNamed("data", "resources: {requests: {storage: 2Gi}}"), small, large},
		"/large, by labels": {
			claimNamed("data", "selector: {matchLabels: {disk: large}}"), small, large,
		},
		"/large, by name": {claimNamed("data", "volumeName: large"), small, large},
		"/large, as the other is taken": {
			claimNamed("data", ""), claimNamed("logs", "volumeName: small"), small, large,
		},
		"/kept, for a claim with no file":  {volumeNamed("kept", "claimRef: {name: data, namespace: shop}")},
		"none, in another namespace":       {volumeNamed("kept", "claimRef: {name: data, namespace: bank}")},
		"none, of another class":           {claimNamed("data", "storageClassName: fast"), small},
		"none, without the access mode":    {claimNamed("data", "accessModes: [ReadWriteMany]"), small},
		"none, provisioned by its cluster": {claimNamed("data", "volumeName: pvc-0123"), small},
	} {
		got := "none"
		if host := load(t, podOnClaim(objects...)).Volumes[0].HostPath; host != nil {
			got = host.Path
		}
		if !strings.HasPrefix(want, got+",") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestABindingThatCouldChangeIsRefused(t *testing.T) {
	claim, one := claimNamed("data", ""), volumeNamed("one", "")
	for want, objects := range map[string][]string{
		"fits PersistentVolume/one, PersistentVolume/two alike": {claim, one, volumeNamed("two", "")},
		"PersistentVolumeClaim/logs both fit":                   {claim, claimNamed("logs", ""), one},
		"spec.volumeName: there is no PersistentVolume gone":    {claimNamed("data", "volumeName: gone")},
		"spec.nfs: is not supported": {
			claim, "{apiVersion: v1, kind: PersistentVolume, metadata: {name: n}, spec: {nfs: {path: /}}}",
		},
		"did you mean `ReadWriteMany`": {claimNamed("data", "accessModes: [ReadWriteMan]")},
	} {
		expectProblem(t, podOnClaim(objects...), "pod.yaml", want)
	}
}

func TestAVolumeThatFitsNoClaimDrawsAWarning(t *testing.T) {
	text := podOnClaim(claimNamed("data", "storageClassName: fast"), volumeNamed("one", ""))
	_, warnings, err := loadFrom(strings.NewReader(text), inMemory("pod.yaml"))
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings.Error(), "PersistentVolume/one fits no claim") {
		t.Errorf("warnings: %v; error: %v", warnings, err)
	}
}
