package manifest_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func TestRedactedHoldsNoSecret(t *testing.T) {
	for _, file := range []string{kubernetesSample, "testdata/full.yaml"} {
		pod := loadWith(t, readFile(t, file), inTestdata(t, file))
		before := toJSON(t, pod)
		shown := toJSON(t, pod.Redacted())
		for _, app := range pod.Redacted().Apps {
			shown += fmt.Sprint(app.Argv(), app.Environ())
		}
		if !strings.Contains(before, "s3cret") || strings.Contains(shown, "s3cret") ||
			!strings.Contains(shown, "(secret)") {
			t.Errorf("%s: %s", file, shown)
		}
		expectJSON(t, pod, before)
	}
}

func TestNoMessageRepeatsASecret(t *testing.T) {
	pod := podWith("volumes: [{name: v}]",
		"envFrom: [{secretRef: {name: s}}], volumeMounts: [{name: v, mountPath: /v, subPathExpr: $(K)}]")
	for _, body := range []string{
		"data: {K: s3cret!}", "data: s3cret", "data: [s3cret]", "data: {K: [s3cret]}", "data:\n  K:s3cret",
		"data: {K=s3cret}", "stringData: {K: *s3cret}", "stringData: {K: !s3cret x}", "stringData: {K: {s3cret}}",
		"stringData: {K: ../s3cret}", "stringData: s3cret", "stringData: {K: \"s3cret\\0\"}",
		"stringData: {K: s3cret, K: s3cret2}", "K: s3cret", "stringData: {K: 's3cret}", "---\ns3cret",
		"stringData: {K: " + strings.Repeat("s3cret", 30_000) + "}", "stringData:\n  K: &s3cret [*s3cret]",
		"stringData:\n  <<: s3cret",
		"data: {K: " + base64.StdEncoding.EncodeToString([]byte("s3cret\xff")) + "}",
	} {
		_, warnings, err := loadFrom(
			strings.NewReader(pod+"---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"+body),
			inMemory("pod.yaml"))
		if err == nil || strings.Contains(err.Error()+warnings.Error(), "s3cret") {
			t.Errorf("%.60s: got %.300v", body, err)
		}
	}
}
