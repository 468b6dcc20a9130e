package manifest

import (
	"bytes"
	"strings"
	"testing"
)

func TestAStoredTemplateCompilesWithTooManyPodsForItsClaim(t *testing.T) {
	const text = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {replicas: 1,
  selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {
    volumes: [{name: v, persistentVolumeClaim: {claimName: data}}],
    containers: [{name: a, rootfs: /, command: [x], volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOncePod]}}`
	pod, _, err := Load(strings.NewReader(text), Options{File: "db.yaml", SkipFiles: true, Workloads: true})
	if err != nil {
		t.Fatal(err)
	}
	template := pod.Workload().Template
	template.Files[0].Text = bytes.Replace(template.Files[0].Text, []byte("replicas: 1"), []byte("replicas: 2"), 1)
	sample, err := template.Sample()
	if err != nil {
		t.Fatal(err)
	}
	if got := sample.WrittenStorage(); got != (Storage{Claim: "data"}) {
		t.Errorf("a read-only ReadWriteOncePod claim gives %+v", got)
	}
}
