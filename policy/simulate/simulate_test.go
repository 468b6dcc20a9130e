package simulate

import (
	"slices"
	"strings"
	"testing"

	"podinit/manifest"
	"podinit/manifest/loader"
)

const twoApps = `
restartPolicy: Always
backoff: {initialSeconds: 0}
terminationGracePeriodSeconds: 5000
apps:
- {name: db, command: [x], livenessProbe: {exec: {command: [x]}}}
- {name: web, command: [x], lifecycle: {preStart: {exec: {command: [x]}}}}`

func play(t *testing.T, flags string) (*Result, error) {
	t.Helper()
	source := manifest.Source{File: "p", Text: []byte(twoApps)}
	pod, _, err := loader.Load([]manifest.Source{source}, manifest.Options{SkipFiles: true}, nil)
	if err != nil {
		t.Fatal(err)
	}
	script := NewScript(pod)
	for pair := range slices.Chunk(strings.Fields(flags), 2) {
		if err := script.Add(pair[0], pair[1]); err != nil {
			return nil, err
		}
	}
	return script.Run()
}

func TestErrors(t *testing.T) {
	for flags, want := range map[string]string{
		"exit db":                     `--exit "db": write it as APP=CODE@SECONDS`,
		"exit db=1":                   "write it as APP=CODE@SECONDS",
		"exit bd=1@1":                 `there is no app "bd"; the pod has db, web`,
		"exit db=256@1":               `"256" is not an exit code`,
		"exit db=-1@1":                `"-1" is not an exit code`,
		"exit db=@1":                  `"" is not an exit code`,
		"exit db=1@":                  `"" is not a time`,
		"exit db=1@-1":                `"-1" is not a time`,
		"exit db=1@NaN":               `"NaN" is not a time`,
		"until 9999999999":            "is not a time",
		"fail-start db=0":             `"0" is not a count`,
		"fail-start db=":              `"" is not a count`,
		"fail-start db@5-5":           "5 is not later than 5",
		"fail-probe db":               "write it as APP=KIND[@FROM[-TO]]",
		"fail-probe db=live":          `"live" is not one of startup, readiness, liveness`,
		"fail-probe db=startup":       "db has no startup probe",
		"fail-hook db=preStop":        "db has no preStop hook",
		"ignore-stop db=1":            `there is no app "db=1"`,
		"signal TERM":                 "write it as SIGNAL@SECONDS",
		"signal KILL@1":               `"KILL" is not one of TERM, INT`,
		"explode db":                  `there is no directive "explode"`,
		"exit-each db=1@0":            "db starts more than 1000 times at 0s with no time passing",
		"fail-start db":               "db starts more than 1000 times",
		"fail-hook web=preStart":      "web starts more than 1000 times",
		"exit-each db=1@0.000001":     "the simulation is too long",
		"exit db=1@2 fail-start db@2": "at 2s with no time passing",
	} {
		if _, err := play(t, flags); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}

func TestWhenTimeRunsOut(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                      "pod p is still running at 600s",
		"exit db=1@2m":                          "pod p is still running at 720s",
		"until 0":                               "pod p is still running at 0s",
		"signal TERM@1 ignore-stop db until 10": "pod p is still stopping at 10s",
		"signal TERM@1 ignore-stop db":          "pod p was stopped by SIGTERM (exit 137)",
	} {
		result, err := play(t, flags)
		if err != nil {
			t.Fatal(err)
		}
		if ended := strings.Contains(want, "(exit"); !strings.HasPrefix(result.Summary, want) ||
			result.Finished != ended || (result.Code != 0) != ended {
			t.Errorf("%s: got code %d and %q, want %q", flags, result.Code, result.Summary, want)
		}
	}
}

func TestMissedCuesAreReported(t *testing.T) {
	for flags, want := range map[string]string{
		"signal TERM@1 exit db=1@2":                 "the exit of db at 2s did not happen: the pod had ended",
		"signal TERM@1 on-stop web=0@5 exit db=1@2": "the exit of db at 2s did not happen: it was not running",
		"signal TERM@9 until 5":                     "SIGTERM at 9s did not happen: the simulation had ended",
	} {
		result, err := play(t, flags)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(result.Missed, []string{want}) {
			t.Errorf("%s: got %q, want %q", flags, result.Missed, want)
		}
	}
}
