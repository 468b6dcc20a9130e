package manifest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"podinit/manifest"
)

// withImage returns the app as PID 1 gets it.
func withImage(t *testing.T, fields string, image manifest.Image) (*manifest.App, error) {
	t.Helper()
	pod := load(t, "apps: [{name: a, image: i, "+fields+"}]")
	if err := pod.UseImages(map[string]*manifest.Image{"i": &image}); err != nil {
		return nil, err
	}
	var sent manifest.Pod
	err := json.Unmarshal([]byte(toJSON(t, pod)), &sent)
	return sent.Apps[0], err
}

func TestImageSettlesTheProcess(t *testing.T) {
	full := manifest.Image{
		Entrypoint: []string{"entry", "$(A)"}, Cmd: []string{"cmd", "$$"}, Env: []string{"B=old", "A=image", "B=$(A)"},
		User: "www:staff", WorkingDir: "srv", StopSignal: "3",
	}
	argv := func(a *manifest.App) string { return fmt.Sprint(a.Argv()) }
	environ := func(a *manifest.App) string { return fmt.Sprint(a.Environ()) }
	rest := func(a *manifest.App) string {
		return fmt.Sprint(a.WorkingDir, " ", a.CreateWorkingDir, " ", a.Lifecycle.StopSignal, " ",
			a.SecurityContext.User, ":", a.SecurityContext.Group)
	}
	for _, c := range []struct {
		fields string
		image  manifest.Image
		show   func(*manifest.App) string
		want   string
	}{
		{"", full, argv, "[entry $(A) cmd $$]"},
		{"args: [$(A), $(B)], env: {A: own}", full, argv, "[entry $(A) own $(B)]"},
		{"command: [own]", full, argv, "[own]"},
		{"", manifest.Image{Entrypoint: []string{""}, Cmd: []string{"cmd"}}, argv, "[cmd]"},
		{"", full, environ, "[A=image B=$(A)]"},
		{"env: {A: own, C: $(B)}", full, environ, "[B=$(A) A=own C=$(B)]"},
		{"", full, rest, "/srv true SIGQUIT www:staff"},
		{"args: [run]", manifest.Image{}, rest, "/ true SIGTERM :"},
		{"workingDir: /own, lifecycle: {stopSignal: TERM}, securityContext: {runAsUser: 5}", full, rest,
			"/own false SIGTERM :"},
		{"securityContext: {group: own}", full, rest, "/srv true SIGQUIT www:own"},
		{"args: [run], securityContext: {runAsNonRoot: true}", manifest.Image{User: "7"}, rest, "/ true SIGTERM 7:"},
	} {
		if app, err := withImage(t, c.fields, c.image); err != nil {
			t.Errorf("{%s}: %v", c.fields, err)
		} else if got := c.show(app); got != c.want {
			t.Errorf("{%s}: got %s, want %s", c.fields, got, c.want)
		}
	}
}

func TestImageProblems(t *testing.T) {
	const nonRoot = "args: [run], securityContext: {runAsNonRoot: true}"
	for _, c := range []struct {
		fields string
		image  manifest.Image
		want   string
	}{
		{"", manifest.Image{}, "pod.yaml:1:8: apps[0].command: is required, since image i names no program"},
		{nonRoot, manifest.Image{},
			"pod.yaml:1:41: apps[0].securityContext.runAsUser: runAsNonRoot is set, and image i runs as root"},
		{nonRoot, manifest.Image{User: "00:5"}, "runs as root"},
		{nonRoot, manifest.Image{User: "www"}, `the non-numeric user "www"`},
		{nonRoot, manifest.Image{User: "4294967296"}, "could be root"},
		// The image specification's conversion.md: a user that the image lacks must be an error.
		{"args: [run]", manifest.Image{User: "/bin"}, `image i has the user "/bin", which is no account`},
		{"args: [run]", manifest.Image{StopSignal: "SIGNAP"},
			"apps[0].lifecycle.stopSignal: is required, since that of image i is unusable"},
		{"args: [run]", manifest.Image{WorkingDir: "/proc/self/fd/3"}, "leads into /proc"},
	} {
		if _, err := withImage(t, c.fields, c.image); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	expectJSON(t, fmt.Sprint(load(t, podWith("", "")).UseImages(nil)),
		`"pod.yaml:1:87: spec.containers[0].image: image i was not found"`)
}

func TestAppsUserNameBeatsThePodsNumber(t *testing.T) {
	pod := load(t, "{securityContext: {runAsUser: 5, runAsGroup: 6}, apps: [{name: a, command: [run], "+
		"securityContext: {user: www}}]}")
	s := pod.Apps[0].SecurityContext
	expectJSON(t, []*manifest.ID{s.RunAsUser, s.RunAsGroup}, "[null,6]")
}
