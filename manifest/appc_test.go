package manifest_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"podinit/manifest"

	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

const appcSample = "testdata/appc.json"

func TestAppcSample(t *testing.T) {
	text := readFile(t, appcSample)
	pod := loadWith(t, text, inMemory("shop.json"))
	checkLoadedPod(t, pod)
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil || !bytes.Equal(pod.AppcManifest, compact.Bytes()) {
		t.Errorf("the metadata service would serve %s", pod.AppcManifest)
	}
	expectJSON(t,
		fmt.Sprintln(pod.Name, pod.Dialect, pod.ExitPolicy, *pod.MaxRestarts, *pod.ShareProcessNamespace,
			pod.Annotations["owner"], pod.Irrelevant),
		`"shop appc onAnyFailure 3 true ops [userLabels apps[0].image.name]\n"`)
	expectJSON(t, pod.SecurityContext.Sysctls, `[{"name":"net.core.somaxconn","value":"512"}]`)
	expectJSON(t, pod.Volumes,
		`[{"name":"data","emptyDir":{"mode":"0700","uid":7,"gid":8}},`+
			`{"name":"certs","hostPath":{"path":"/etc","recursive":false}},`+
			`{"name":"logs","emptyDir":{"mode":"0755"}},{"name":"app-volume-3","emptyDir":{"mode":"1777"}}]`)

	db, plain := pod.Apps[0], pod.Apps[1]
	expectJSON(
		t,
		[][]string{
			db.Argv(),
			db.Environ(),
			db.Expand(db.Lifecycle.PreStart.Exec.Command),
			db.Lifecycle.PostStop.Exec.Command,
		},
		`[["/bin/db","$(MODE)","$$"],["MODE=fast","ECHO=$(MODE)"],["/bin/prepare","$(MODE)"],["/bin/save"]]`,
	)
	expectJSON(t, db.VolumeMounts,
		`[{"name":"data","mountPath":"/data"},{"name":"certs","mountPath":"/certs","readOnly":true},`+
			`{"name":"app-volume-3","mountPath":"/tmp"},{"name":"logs","mountPath":"/logs","readOnly":true}]`)
	expectJSON(t, db.Ports, `[{"name":"sql","containerPort":5432,"protocol":"TCP","count":2,"socketActivated":true}]`)
	expectJSON(t, db.Resources, `{"limits":{"cpu":"2","memory":"64000k"},"requests":{"cpu":"500m","memory":"1M"}}`)
	expectJSON(t, db.SecurityContext,
		`{"readOnlyRootFilesystem":true,"allowPrivilegeEscalation":false,`+
			`"capabilities":{"add":["NET_ADMIN"],"drop":["ALL"]},`+
			`"seccompProfile":{"type":"RuntimeDefault"},"user":"db","group":"/data","supplementalGroups":[9]}`)
	expectJSON(t,
		fmt.Sprintln(db.Image, db.WorkingDir, db.CreateWorkingDir, *db.OOMScoreAdj, db.OnExit, db.OnFailure,
			db.Annotations),
		`"sha512-0123abcd /data false -50 stopPod restart map[role:primary]\n"`)
	expectJSON(t, fmt.Sprintln(plain.Image, plain.After, plain.OnExit, plain.OnFailure),
		`"example.com/plain [db] nothing restart\n"`)
}

// finishAppc gives the sample's second app an image with this `app` section.
func finishAppc(t *testing.T, section string) (pod *manifest.Pod, warnings manifest.Problems, err error) {
	t.Helper()
	opts := inMemory("shop.json")
	opts.Env, opts.Warn = manifest.Env{
		{Name: "FLAG", Value: "set"},
	}, func(p manifest.Problem) { warnings = append(warnings, p) }
	pod = loadWith(t, readFile(t, appcSample), opts)
	image := &manifest.Image{
		Name:         "plain",
		Entrypoint:   []string{"other"},
		Env:          []string{"OTHER=1"},
		AppcManifest: []byte(`{"app": {` + section + `}}`),
	}
	err = pod.UseImages(map[string]*manifest.Image{"sha512-0123abcd": image, "example.com/plain": image})
	return pod, warnings, err
}

const asRoot = `"exec": ["/bin/plain", "$$"], "user": "0", "group": "0"`

func TestAppcAppFromItsImage(t *testing.T) {
	pod, warnings, err := finishAppc(t, asRoot+`, "environment": [{"name": "A", "value": "1"}],
		"eventHandlers": [{"name": "post-stop", "exec": ["/bin/bye"]}],
			"mountPoints": [{"name": "in", "path": "/in", "readOnly": true}],
		"isolators": [{"name": "resource/memory", "value": {"limit": "1M"}}]`)
	if err != nil || len(warnings) > 0 {
		t.Fatal(err, warnings)
	}
	plain := pod.Apps[1]
	expectJSON(
		t,
		[][]string{
			plain.Argv(),
			plain.Environ(),
			plain.Lifecycle.PostStop.Exec.Command,
			plain.After,
			pod.Apps[0].Environ(),
		},
		`[["/bin/plain","$$"],["FLAG=set","A=1"],["/bin/bye"],["db"],["FLAG=set","MODE=fast","ECHO=$(MODE)"]]`,
	)
	expectJSON(t, plain.VolumeMounts, `[{"name":"data","mountPath":"/in","readOnly":true}]`)
	expectJSON(t,
		fmt.Sprintln(plain.WorkingDir, plain.CreateWorkingDir, plain.Resources.Limits.Memory, plain.Resolved.Name),
		`"/ false 1M plain\n"`)
}

func TestAppcImageProblems(t *testing.T) {
	for _, c := range []struct{ section, want string }{
		{
			asRoot + `, "mountPoints": [{"name": "out", "path": "/out"}]`,
			`apps[1].mounts: nothing fills the mount point "out" of app "plain"`,
		},
		{`"user": "0", "group": "0"`, "apps[1].command: is required, since image example.com/plain names no program"},
		{asRoot + `, "workingDirectory": "x"`, `image plain:1:87: app.workingDirectory: "x" must be an absolute path`},
		{asRoot + `, "securityContext": {"privileged": true, "user": 0}`, "app.securityContext: unknown field"},
	} {
		if _, _, err := finishAppc(t, c.section); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

// seccompVerdicts asks Docker's own reader what the profile does with each call.
func seccompVerdicts(t *testing.T, choice *manifest.SeccompProfile, calls ...string) string {
	t.Helper()
	if choice.Type != manifest.Inline {
		return string(choice.Type)
	}
	profile, err := docker.LoadProfile(choice.Profile,
		&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}})
	if err != nil {
		t.Fatal(err)
	}
	var verdicts []string
	for _, call := range calls {
		action, errno := profile.DefaultAction, profile.DefaultErrnoRet
		for _, rule := range profile.Syscalls {
			if slices.Contains(rule.Names, call) {
				action, errno = rule.Action, rule.ErrnoRet
			}
		}
		verdicts = append(verdicts,
			strings.TrimSuffix(fmt.Sprint(strings.TrimPrefix(string(action), "SCMP_ACT_"), *cmp.Or(errno, new(uint))),
				"0"))
	}
	return strings.Join(verdicts, " ")
}

func TestAppcSeccompIsolators(t *testing.T) {
	for isolator, want := range map[string]string{
		`remove-set, value: {set: [chmod], errno: EACCES}`:          "ERRNO13 ALLOW ERRNO1 ALLOW",
		`remove-set, value: {set: [chmod, "@appc.io/empty"]}`:       "KILL_PROCESS ALLOW ALLOW ALLOW",
		`retain-set, value: {set: [chmod, mount], errno: ENOTSUP}`:  "ALLOW ERRNO95 ALLOW ALLOW",
		`retain-set, value: {set: ["@docker/default-whitelist"]}`:   "ALLOW ALLOW KILL_PROCESS ALLOW",
		`retain-set, value: {set: ["@appc.io/all"], errno: EACCES}`: "Unconfined",
	} {
		app := load(t, "{acKind: PodManifest, acVersion: 0.8.11, apps: [{name: a, image: {name: i}, "+
			"app: {exec: [run], user: 0, group: 0, isolators: [{name: os/linux/seccomp-"+isolator+"}]}}]}").Apps[0]
		got := seccompVerdicts(t, app.SecurityContext.SeccompProfile, "chmod", "read", "mount", "execve")
		if got != want {
			t.Errorf("%s: got %s, want %s", isolator, got, want)
		}
	}
}

func TestAppcImageCannotWidenItsRights(t *testing.T) {
	pod, warnings, err := finishAppc(t, asRoot+`, "isolators": [
		{"name": "os/linux/capabilities-retain-set", "value": {"set": ["CAP_SYS_ADMIN", "CAP_KILL"]}},
		{"name": "os/linux/oom-score-adj", "value": -1000},
		{"name": "os/linux/seccomp-retain-set", "value": {"set": ["@appc.io/all", "mount"]}},
		{"name": "resource/block-iops", "value": {"limit": "1"}}]`)
	if err != nil || len(warnings) != 5 {
		t.Fatalf("got %v and the warnings:\n%v", err, warnings)
	}
	plain := pod.Apps[1]
	expectJSON(t, plain.SecurityContext.Capabilities, `{"add":["KILL"],"drop":["ALL"]}`)
	expectJSON(t, plain.OOMScoreAdj, "null")
	expectJSON(t, seccompVerdicts(t, plain.SecurityContext.SeccompProfile, "read", "mount"), `"ALLOW KILL_PROCESS"`)
}

func TestAppcAppFromAnImageThatIsNoACI(t *testing.T) {
	pod := load(t,
		"{acKind: PodManifest, acVersion: 0.8.11, apps: [{name: a, image: {name: i}, securityContext: {user: www}}]}")
	if err := pod.UseImages(map[string]*manifest.Image{"i": {Cmd: []string{"run"}, Env: []string{"A=1"}}}); err != nil {
		t.Fatal(err)
	}
	expectJSON(t, [][]string{pod.Apps[0].Argv(), pod.Apps[0].Environ()}, `[["run"],["A=1"]]`)
}
