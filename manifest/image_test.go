package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// withImage returns the app as PID 1 gets it.
func withImage(t *testing.T, fields string, image Image) (*App, error) {
	t.Helper()
	pod := load(t, "apps: [{name: a, image: i, "+fields+"}]")
	if err := pod.UseImages(map[string]*Image{"i": &image}); err != nil {
		return nil, err
	}
	var sent Pod
	err := json.Unmarshal([]byte(toJSON(t, pod)), &sent)
	return sent.Apps[0], err
}

func TestImageSettlesTheProcess(t *testing.T) {
	full := Image{
		Entrypoint: []string{"entry", "$(A)"}, Cmd: []string{"cmd", "$$"}, Env: []string{"B=old", "A=image", "B=$(A)"},
		User: "www:staff", WorkingDir: "srv", StopSignal: "3",
	}
	argv := func(a *App) string { return fmt.Sprint(a.Argv()) }
	environ := func(a *App) string { return fmt.Sprint(a.Environ()) }
	rest := func(a *App) string {
		return fmt.Sprint(a.WorkingDir, " ", a.CreateWorkingDir, " ", a.Lifecycle.StopSignal, " ", a.SecurityContext.User, ":", a.SecurityContext.Group)
	}
	for _, c := range []struct {
		fields string
		image  Image
		show   func(*App) string
		want   string
	}{
		{"", full, argv, "[entry $(A) cmd $$]"},
		{"args: [$(A), $(B)], env: {A: own}", full, argv, "[entry $(A) own $(B)]"},
		{"command: [own]", full, argv, "[own]"},
		{"", Image{Entrypoint: []string{""}, Cmd: []string{"cmd"}}, argv, "[cmd]"},
		{"", full, environ, "[A=image B=$(A)]"},
		{"env: {A: own, C: $(B)}", full, environ, "[B=$(A) A=own C=$(B)]"},
		{"", full, rest, "/srv true SIGQUIT www:staff"},
		{"args: [run]", Image{}, rest, "/ true SIGTERM :"},
		{"workingDir: /own, lifecycle: {stopSignal: TERM}, securityContext: {runAsUser: 5}", full, rest, "/own false SIGTERM :"},
		{"securityContext: {group: own}", full, rest, "/srv true SIGQUIT www:own"},
		{"args: [run], securityContext: {runAsNonRoot: true}", Image{User: "7"}, rest, "/ true SIGTERM 7:"},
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
		image  Image
		want   string
	}{
		{"", Image{}, "pod.yaml:1:8: apps[0].command: is required, since image i names no program"},
		{nonRoot, Image{}, "pod.yaml:1:41: apps[0].securityContext.runAsUser: runAsNonRoot is set, and image i runs as root"},
		{nonRoot, Image{User: "00:5"}, "runs as root"},
		{nonRoot, Image{User: "www"}, `the non-numeric user "www"`},
		{nonRoot, Image{User: "4294967296"}, "could be root"},
		{"args: [run]", Image{StopSignal: "SIGNAP"}, "apps[0].lifecycle.stopSignal: is required, since that of image i is unusable"},
		{"args: [run]", Image{WorkingDir: "/proc/self/fd/3"}, "leads into /proc"},
	} {
		if _, err := withImage(t, c.fields, c.image); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	expectJSON(t, fmt.Sprint(load(t, podWith("", "")).UseImages(nil)), `"pod.yaml:1:87: spec.containers[0].image: image i was not found"`)
}

func TestAppsUserNameBeatsThePodsNumber(t *testing.T) {
	pod := load(t, "{securityContext: {runAsUser: 5, runAsGroup: 6}, apps: [{name: a, command: [run], securityContext: {user: www}}]}")
	s := pod.Apps[0].SecurityContext
	expectJSON(t, []*ID{s.RunAsUser, s.RunAsGroup}, "[null,6]")
}
