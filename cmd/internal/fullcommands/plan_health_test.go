package fullcommands

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"podinit/internal/imagetest"
)

func TestPlanShowsAStoredImagesHealthCheck(t *testing.T) {
	const config = `{"Healthcheck":{"Test":["CMD","check","$$"],"Interval":2000000000,"StartPeriod":9000000000}}`
	b := newImageBench(t, imagetest.Tags{"checked": imagetest.Spec{Config: config}.Build(), "plain": imageWith("f")})
	b.expect(0, "pull app:checked app:plain")
	requests := b.server.Count("")
	for fields, want := range map[string]string{
		"image: app:checked": "the image's HEALTHCHECK, exec check $$, every 2s, timeout 30s, failureThreshold 3, " +
			"start period 9s (every 5s)",
		"image: app:checked, imageHealthCheck: false": "",
		"image: app:plain":                            "",
		"image: app:absent":                           "the image's HEALTHCHECK, if it has one",
	} {
		var stdout, stderr bytes.Buffer
		text := strings.NewReader("apps: [{name: a, " + fields + "}]")
		if code := runWords(b.words("plan -"), text, &stdout, &stderr); code != 0 {
			t.Fatalf("%s: exit %d: %s", fields, code, &stderr)
		}
		got := ""
		if row := regexp.MustCompile(`readiness +(.*)`).FindStringSubmatch(stdout.String()); row != nil {
			got = row[1]
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", fields, got, want)
		}
	}
	if b.server.Count("") != requests {
		t.Error("a plan asked the registry")
	}
}
