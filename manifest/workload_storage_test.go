package manifest_test

import (
	"bytes"
	"strings"
	"testing"

	"podinit/manifest"
)

func TestAStoredTemplateCompilesWithTooManyPodsForItsClaim(t *testing.T) {
	const text = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {replicas: 1,
  selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {
    volumes: [{name: v, persistentVolumeClaim: {claimName: data}}],
    containers: [{name: a, rootfs: /, command: [x], volumeMounts: [{name: v, mountPath: /v, readOnly: true}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOncePod]}}`
	pod, _, err := loadFrom(strings.NewReader(text),
		testOptions{File: "db.yaml", Options: manifest.Options{SkipFiles: true, Workloads: true}})
	if err != nil {
		t.Fatal(err)
	}
	template := pod.Workload().Template
	template.Files[0].Text = bytes.Replace(template.Files[0].Text, []byte("replicas: 1"), []byte("replicas: 2"), 1)
	if got := compile(t, template).Sample.WrittenStorage(); got != (manifest.Storage{Claim: "data"}) {
		t.Errorf("a read-only ReadWriteOncePod claim gives %+v", got)
	}
}
