package manifest_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"podinit/manifest"
)

func TestJSONAndYAMLGiveTheSamePod(t *testing.T) {
	dir, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	var pods []string
	for _, file := range []string{"testdata/full.json", "testdata/full.yaml"} {
		pod, warnings, err := loadFrom(strings.NewReader(readFile(t, file)), testOptions{File: file, Dir: dir})
		if err != nil || len(warnings) > 0 {
			t.Fatalf("errors: %v\nwarnings: %v", err, warnings)
		}
		pod.UID = ""
		pods = append(pods, toJSON(t, pod))
	}
	if pods[0] != pods[1] {
		t.Errorf("JSON: %s\nYAML: %s", pods[0], pods[1])
	}
}

func toUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestEncodingsAndLineEndings(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	forms := map[string]func(string) string{
		"BOM":              func(s string) string { return "\ufeff" + s },
		"CRLF":             crlf,
		"CR":               strings.NewReplacer("\n", "\r").Replace,
		"UTF-16LE, CRLF":   func(s string) string { return toUTF16(crlf(s), binary.LittleEndian) },
		"UTF-16BE":         func(s string) string { return toUTF16(s, binary.BigEndian) },
		"no final newline": strings.TrimSpace,
		"blank lines":      func(s string) string { return "\n\n" + s + "\n  \n" },
	}
	for _, file := range []string{"full.json", "full.yaml", "kubernetes.yaml", "appc.json", "bundle/config.json"} {
		text := readFile(t, "testdata/"+file)
		want := toJSON(t, loadWith(t, text, inTestdata(t, file)))
		faulty := strings.NewReplacer("  workingDir", "  workinDir", `"workingDir"`, `"workinDir"`, "userLabels",
			"usrLabels", "cwd", "cwdd").
			Replace(
				text)
		_, _, wantErr := loadFrom(strings.NewReader(faulty), inTestdata(t, file))
		for name, form := range forms {
			t.Run(file+"/"+name, func(t *testing.T) {
				expectJSON(t, loadWith(t, form(text), inTestdata(t, file)), want)
				if file != "appc.json" { // It is named after its file.
					expectJSON(t, loadWith(t, form(text), inTestdata(t, "stdin")), want)
				}
				if name != "blank lines" {
					expectProblem(t, form(faulty), file, wantErr.Error())
				}
			})
		}
	}
}

func TestBytesThatAreNotText(t *testing.T) {
	expectProblem(t, "labels:\n  a: caf\xe9\n", "pod.yaml", "pod.yaml:2:9: this is not UTF-8 text")
	for _, file := range []string{"pod.json", "pod.yaml"} {
		expectProblem(t, toUTF16("{}", binary.LittleEndian)[2:], file, file+":1:2: invalid ")
		expectProblem(t, toUTF16("{}", binary.LittleEndian)[2:], file, "; this is not UTF-8 text")
	}
	expectProblem(t, "labels:\n  a: \x1b\n", "pod.yaml", "pod.yaml:2:6: invalid YAML: control characters")
	expectProblem(t, "", "pod.json", "the manifest is empty")
	expectProblem(t, `{"apps": [{"name": "a", "command": ["a\u0000"]}]}`, "pod.json", "command[0]: contains a NUL byte")
}

func TestJSONEscapes(t *testing.T) {
	pod := loadWith(t, `{"apps": [{"name": "a", "command": ["\ud83d\ude00\/\t"]}]}`, inMemory("stdin"))
	expectJSON(t, pod.Apps[0].Command, `["😀/\t"]`)
}

func TestReadErrorIsNotAProblem(t *testing.T) {
	if _, _, err := loadFrom(iotest.ErrReader(os.ErrClosed), testOptions{}); !errors.Is(err, os.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	pod := load(t, `
---
x-base: &base
  command: &serve [serve]
  workingDir: /base
  env: &env {HOST: db, URL: "//$(HOST)"}
x-other: &other {workingDir: /other, args: [-v]}
apps:
  - {<<: *base, name: plain}
  - {name: own-wins, workingDir: /own, <<: *base}
  - {name: first-wins, <<: [*other, *base]}
  - {name: alias, command: *serve, env: {<<: *env, MORE: $(URL)/x, "<<": text}}
...
---
`)
	var got []string
	for _, app := range pod.Apps {
		got = append(got, fmt.Sprint(app.WorkingDir, app.Argv(), app.Environ()))
	}
	want := `/base[serve] [HOST=db URL=//db]
/own[serve] [HOST=db URL=//db]
/other[serve -v] [HOST=db URL=//db]
/[serve] [HOST=db URL=//db MORE=//db/x <<=text]`
	if strings.Join(got, "\n") != want {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestBareScalarsKeepTheirSpelling(t *testing.T) {
	app := loadApp(t, "args: [0755, 1.10, 1e3, true, no, 2026-01-02, 12:30, 0x1F], env: {V: 1.10, ON: yes, 1: 007}")
	expectJSON(t, app.Args, `["0755","1.10","1e3","true","no","2026-01-02","12:30","0x1F"]`)
	expectJSON(t, app.Environ(), `["V=1.10","ON=yes","1=007"]`)
}

func TestNumberAndBooleanForms(t *testing.T) {
	for _, ten := range []string{"10", "+10", "10.0", "1e1", "0xA", "0o12", "1_0"} {
		expectJSON(t, loadApp(t, "maxRestarts: "+ten).MaxRestarts, "10")
		expectJSON(t, loadApp(t, "livenessProbe: {grpc: {port: "+ten+"}}").LivenessProbe.GRPC.Port, `"10"`)
	}
	for word, want := range map[string]string{"True": "true", "yes": "true", "ON": "true", "FALSE": "false",
		"no": "false", "off": "false"} {
		app := loadApp(t, "securityContext: {allowPrivilegeEscalation: "+word+"}")
		expectJSON(t, app.SecurityContext.AllowPrivilegeEscalation, want)
	}
	expectProblem(t, "apps: [{name: a, command: [run], maxRestarts: +010}]", "pod.yaml", "octal or decimal")
}

func TestNullMeansLeftOut(t *testing.T) {
	expectJSON(t, loadApp(t, "args: null, env: ~, onExit: null, backoff: null, livenessProbe: null"),
		toJSON(t, loadApp(t, "")))
	expectJSON(t, loadApp(t, "maxRestarts: null, maxRestartTimes: 2").MaxRestarts, "2")
}

func TestMembersWrittenInPlace(t *testing.T) {
	inPlace := load(t, `
apps: [{name: db, command: [db]}]
groups:
  - name: root
    members:
      - db
      - name: front
        members:
          - {name: web, command: [web]}
          - {name: deep, members: [{name: cache, args: [cache]}]}
      - {name: last, command: [last]}
`)
	byName := load(t, `
apps: [{name: db, command: [db]}, {name: web, command: [web]}, {name: cache, args: [cache]},
  {name: last, command: [last]}]
groups:
  - {name: root, members: [db, front, last]}
  - {name: front, members: [web, deep]}
  - {name: deep, members: [cache]}
`)
	expectJSON(t, inPlace, toJSON(t, byName))
}

func TestRelativePathsStartAtTheManifest(t *testing.T) {
	pod := load(t, `
securityContext: {seccompProfile: {type: Localhost, localhostProfile: strict.json}}
volumes: [{name: a, hostPath: {path: ../data/}}, {name: b, hostPath: {path: /srv//www/}}]
apps: [{name: a, command: [./run], rootfs: ./fs}]
`)
	app := pod.Apps[0]
	expectJSON(
		t,
		[]string{
			pod.Volumes[0].HostPath.Path,
			pod.Volumes[1].HostPath.Path,
			app.Rootfs,
			app.SecurityContext.SeccompProfile.LocalhostProfile,
			app.Command[0],
		},
		`["/data","/srv/www","/pods/fs","/pods/strict.json","./run"]`,
	)
}

func TestEmptyRootfsIsRefusedEvenWhenFilesAreSkipped(t *testing.T) {
	expectProblem(t, `apps: [{name: a, command: [run], rootfs: ""}]`, "pod.yaml", "rootfs: is empty")
}

func TestCommandLineOverrides(t *testing.T) {
	const text = `
name: written
exitPolicy: onAny
restartPolicy: Always
maxRestarts: 9
withinSeconds: 60
terminationGracePeriodSeconds: 9
activeDeadlineSeconds: 9
hostNetwork: true
backoff: {initialSeconds: 5, maxSeconds: 50}
apps:
  - {name: a, command: [run], env: {HOST: db, URL: "$(HOST)/$(NEW)"}}
  - {name: b, command: [run], backoff: {initialSeconds: 1, maxSeconds: 99}, terminationGracePeriodSeconds: 1}
`
	opts := inMemory("pod.yaml")
	opts.Name, opts.ExitPolicy, opts.MaxRestarts, opts.Hold, opts.HostNetwork = "flag", manifest.OnAnyFailure, new(
		0,
	), true, new(
		false,
	)
	opts.MaxBackoff, opts.Grace, opts.Timeout = new(
		manifest.Seconds(2),
	), new(
		manifest.Seconds(3),
	), new(
		manifest.Seconds(
			4),
	)
	opts.Env = manifest.Env{
		{Name: "NEW", Value: "first"},
		{Name: "HOST", Value: "$(NEW)$$"},
		{Name: "LAST", Value: ""},
		{Name: "NEW", Value: "n"},
	}
	pod, warnings, err := loadFrom(strings.NewReader(text), opts)
	if err != nil {
		t.Fatal(err)
	}
	expectJSON(t, warnings.Error(), `"pod.yaml:9:14: hostNetwork: is overridden by --net"`)
	a, b := pod.Apps[0], pod.Apps[1]
	expectJSON(t, a.Environ(), `["NEW=n","LAST=","HOST=$(NEW)$$","URL=$(NEW)$$/n"]`)
	expectJSON(t, b.Environ(), `["NEW=n","HOST=$(NEW)$$","LAST="]`)
	expectJSON(t, []*manifest.Seconds{a.TerminationGracePeriodSeconds, b.TerminationGracePeriodSeconds}, `[3,1]`)
	expectJSON(t, b.Backoff, `{"initialSeconds":1,"maxSeconds":2,"resetSeconds":60}`)
	pod.Apps, pod.UID = nil, ""
	expectJSON(t, pod,
		`{"version":1,"name":"flag","namespace":"default","exitPolicy":"onAnyFailure","restartPolicy":"Always",`+
			`"maxRestarts":0,"withinSeconds":60,`+
			`"backoff":{"initialSeconds":2,"maxSeconds":2,"resetSeconds":60},"holdOnFailure":true,`+
			`"terminationGracePeriodSeconds":3,`+
			`"activeDeadlineSeconds":4,"hostname":"flag","apps":null}`)
}

func TestAddedVariablesDoNotMovePositions(t *testing.T) {
	opts := inMemory("pod.yaml")
	opts.Env = manifest.Env{{Name: "NEW", Value: "1"}}
	_, _, err := loadFrom(strings.NewReader("apps: [{name: a, command: [run], env: [{value: 1}, {name: B}]}]"), opts)
	expectJSON(t, fmt.Sprint(err), `"pod.yaml:1:40: apps[0].env[0].name: a variable needs a name"`)
}

func TestNoBreakSpaceIsNamed(t *testing.T) {
	expectProblem(t, "version: 1\nname:\u00a0shop\napps: []", "pod.yaml", "no-break space")
	expectProblem(t, "name:\u00a0shop\napps: []", "pod.yaml", "no-break space")
	expectProblem(t, "{\"apps\":\u00a0[]}", "pod.json", "no-break space")
}

func TestFileModes(t *testing.T) {
	for text, want := range map[string]manifest.FileMode{"0750": 0o750, `"750"`: 0o750, "0o750": 0o750, "488": 0o750,
		`"1777"`: 0o1777, "0": 0} {
		mode := load(t, "{volumes: [{name: v, emptyDir: {mode: "+text+
			"}}], apps: [{name: a, command: [run]}]}").Volumes[0].EmptyDir.Mode
		var again manifest.FileMode
		if err := json.Unmarshal([]byte(toJSON(t, mode)), &again); err != nil || *mode != want || again != want {
			t.Errorf("%s is %o, then %o (%v), want %o", text, *mode, again, err, want)
		}
	}
}
