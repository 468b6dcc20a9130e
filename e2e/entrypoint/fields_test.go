package entrypoint

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// A place makes a pod in which `<<: *app` is an app that can write to the directory that DIR stands for.
type place func(manifest string, flags ...string) *podtest.Pod

func bothWays(t *testing.T, test func(t *testing.T, at place)) {
	t.Parallel()
	t.Run("isolated", func(t *testing.T) {
		t.Parallel()
		test(t, func(manifest string, flags ...string) *podtest.Pod {
			return podtest.New(t, strings.ReplaceAll(manifest, "DIR", "/v"), flags...)
		})
	})
	t.Run("plain", func(t *testing.T) {
		t.Parallel()
		test(t, func(manifest string, flags ...string) *podtest.Pod {
			manifest = strings.NewReplacer("<<: *app, ", "", "DIR", "v").Replace(manifest)
			return podtest.New(t, manifest, append([]string{"--isolation", "none"}, flags...)...)
		})
	})
}

func TestVariables(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		p := at(`
apps:
- {<<: *app, name: a, command: [echo, "$(PORT) $(LEVEL) $(FILE) $(BARE) $(OUTSIDE)"],
   env: {PORT: {default: 80}, LEVEL: {default: info}, OUTSIDE: {default: no}}}`,
			"-e", "PORT=9000", "--env-file", "flags.env", "-e", "BARE", "-e", "UNSET")
		p.Write("flags.env", "PORT=1\nFILE='a b'\n")
		p.Cmd.Env = append(os.Environ(), "BARE=bare", "OUTSIDE=yes")
		// Only plain processes have podinit's environment.
		want := map[bool]string{true: "yes", false: "no"}[strings.HasSuffix(t.Name(), "plain")]
		p.Equal(p.Start().Ends(0).Stdout(), "9000 info a b bare "+want+"\n")
	})
}

func TestEnvFileIsReadAtEachStart(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		p := at(`
envFile: [host.env, {path: missing.env, required: false}]
apps:
- {<<: *app, name: setup, role: init, command: [sh, -c, 'echo "TOKEN=first" >DIR/made.env']}
- {<<: *app, name: a, envFile: DIR/made.env, onFailure: restart, umask: 027, env: {TOKEN: {default: none}, OWN: own},
   command: [sh, -c, 'echo $(TOKEN) $TOKEN $HOST $OWN $(umask); echo TOKEN=second >DIR/made.env; test $TOKEN = second']}`)
		p.Write("host.env", "HOST=host\nOWN=file\n")
		p.Contains(p.Start().Ends(0).Stdout(), "first first host own 0027\n", "second second host own 0027\n")
	})
}

func TestEnvFileCannotLeadOutOfItsVolume(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, envFile: /v/link, command: [env]}]`)
	p.Write("secret.env", "SECRET=1\n")
	p.Must(os.Symlink(p.Path("secret.env"), p.Path("v/link")))
	p.Contains(p.Start().Ends(125).Stderr(), "envFile /v/link: no such file")
}

func TestScheduleAndProfiles(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		p := at(`
apps:
- {<<: *app, name: job, schedule: "@every 1s", command: [sh, -c, "exit 3"]}
- {<<: *app, name: nightly, schedule: "30 2 29 2 *", timeZone: Asia/Tokyo, command: ["true"]}
- {<<: *app, name: debug, profiles: [debug], command: [sleep, "999"]}`).Start()
		p.AwaitEvent("exited", "job", 2)
		p.Do(0, "wait", "--for", "ready")
		p.Contains(p.Do(0, "why"), "job")
		p.Contains(p.Do(0, "status", "-o", "json"), "-02-29T02:30:00+09:00", "none of its profiles is chosen")
		p.Do(0, "start", "debug", "nightly")
		p.AwaitEvent("exited", "nightly", 1)
		p.AwaitEvent("ready", "debug", 1)
		p.Do(0, "stop", "debug")
		p.Stop(0)
	})
}

func TestScale(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		p := at(`
apps:
- {<<: *app, name: worker, replicas: 2, command: [sh, -c, 'touch DIR/$PODINIT_INDEX; exec sleep 999']}
- {<<: *app, name: web, after: [worker], command: [sleep, "999"]}`).Start()
		p.AwaitEvent("ready", "web", 1)
		p.Do(0, "scale", p.Name+"/worker", "4")
		p.AwaitFile("v/0", "v/1", "v/2", "v/3")
		p.Do(0, "scale", "worker", "0")
		for _, name := range []string{"worker-0", "worker-1", "worker-2", "worker-3"} {
			p.AwaitEvent("exited", name, 1)
		}
		p.Do(0, "scale", p.Name+"/worker", "2")
		p.AwaitEvent("started", "worker-0", 2)
		p.AwaitEvent("started", "worker-1", 2)
		if p.Count("started", "web") != 1 {
			p.Fatalf("web was restarted")
		}
		p.Contains(p.Do(125, "scale", p.Name+"/web", "2"), "no app \"web\" with `replicas`")
		p.Stop(143)
	})
}

func TestPostStopAndADaemon(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		p := at(`
apps:
- {<<: *app, name: a, command: [sh, -c, "exit 3"],
   lifecycle: {postStop: {exec: {command: [sh, -c, 'echo told $(PODINIT_EXIT_CODE) $PODINIT_EXIT_REASON']}}}}
- {<<: *app, name: daemon, command: [sh, -c, "setsid sleep 999 &"]}
- {<<: *app, name: plain, command: ["true"]}`).Start().Ends(3)
		p.Contains(p.Stdout(), "told 3 Error")
		p.Contains(p.Stderr(), "daemon exited with code 0", "have it stay in the foreground")
		if strings.Contains(p.Stderr(), "plain exited") {
			p.Fatalf("an app that left nothing was taken for a daemon")
		}
	})
}

func TestCommandAfterTheManifest(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		p := at(`
apps:
- {<<: *app, name: db, command: [sh, -c, 'echo noise; touch DIR/up; exec sleep 999'],
   readinessProbe: {exec: {command: [test, -e, DIR/up]}}}`, "--", "sh", "-c", `cat; echo '$(HOME)'; exit 7`)
		p.Cmd.Stdin = strings.NewReader("typed\n")
		p.Equal(p.Start().Ends(7).Stdout(), "typed\n$(HOME)\n")
		p.Equal(p.Stderr(), "db | noise\n")
		p.Contains(p.Story("ready", "started"), "ready db", "started sh")
	})
}

func TestEventCommand(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		p := at(`
onEvent:
- {events: [failed, gaveUp], maxPerMinute: 2, timeoutSeconds: 60, exec: {command: [sh, -c, 'cat >>DIR/told']}}
- {events: [gaveUp], timeoutSeconds: 0.2, exec: {command: [sleep, "999"]}}
backoff: {initialSeconds: 0}
apps: [{<<: *app, name: a, command: ["false"], onFailure: restart, maxRestarts: 4}]`).Start().Ends(1)
		told := p.Read("v/told")
		p.Contains(told, `"event":"gaveUp"`, `"pod":"`+p.Name+`"`, `"app":"a"`, `"dropped":`)
		if count := strings.Count(told, `"event":"failed"`); count != 2 {
			p.Fatalf("told of %d failures:\n%s", count, told)
		}
		p.Contains(p.Stderr(), "more are dropped", "onEvent[1] was not told of gaveUp: timed out after 200ms")
	})
}

func TestEventOverHTTP(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		told := make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var event struct{ Event, App string }
			body, _ := io.ReadAll(r.Body)
			_ = json.Unmarshal(body, &event)
			told <- strings.Join([]string{r.Method, r.Header.Get("X-Token"), event.Event, event.App}, " ")
		}))
		defer server.Close()
		p := at(`
onEvent:
- events: [livenessFailed]
  timeoutSeconds: 60
  httpPost: {url: $(HOOK), httpHeaders: [{name: X-Token, value: $(TOKEN)}]}
apps:
- {<<: *app, name: a, command: [sleep, "999"], env: {TOKEN: abc},
   livenessProbe: {exec: {command: ["false"]}, periodSeconds: 0.01, timeoutSeconds: 60}}`,
			"--net", "host", "-e", "HOOK="+server.URL).Start().Ends(143)
		select {
		case got := <-told:
			p.Equal(got, "POST abc livenessFailed a")
		default:
			p.Fatalf("the pod ended before the call")
		}
	})
}

func TestIncludeIsKeptForALaterStart(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
include: [pod.d/*.yaml]
apps: [{<<: *app, name: a, command: [sleep, "999"]}]`, "--profile", "extra")
	p.Must(os.Mkdir(p.Path("pod.d"), 0o755))
	p.Write("pod.d/b.yaml", `apps: [{name: b, rootfs: ../fs, profiles: [extra], command: [sleep, "999"]}]`)
	p.Keep().Detach()
	p.Do(0, "wait", "--for", "ready", p.Name+"/b")
	p.Do(0, "stop", p.Name)
	p.Must(os.Remove(p.Path("pod.d/b.yaml")))
	p.Do(0, "start", p.Name)
	p.Do(0, "wait", "--for", "ready", p.Name+"/b")
	p.Do(0, "stop", p.Name)
}

func TestBadInputStartsNothing(t *testing.T) {
	t.Parallel()
	const app = `{name: a, command: [touch, started]`
	for want, manifest := range map[string]string{
		`pod.yaml:1:55: apps[0].schedule: "61 * * * *" is not a cron line`: "apps: [" + app + `, schedule: "61 * * * *"}]`,
		`apps[0].timeZone: "Mars/Olympus" is not the name of a time zone`: "apps: [" + app +
			`, schedule: "@daily", timeZone: Mars/Olympus}]`,
		`apps[0].schedule: "0 0 30 2 *" names no date`:          "apps: [" + app + `, schedule: "0 0 30 2 *"}]`,
		"broken.yaml:3:1: invalid YAML":                         "include: [b*.yaml]\napps: [" + app + "}]",
		"wrong.yaml:1:18: apps[0].comand: unknown field":        "include: [w*.yaml]\napps: [" + app + "}]",
		`pod.yaml:1:54: apps[0].enabled: $(ON) is "maybe", whi`: "apps: [" + app + ", enabled: $(ON)}]",
		"apps[0].replicas: needs the variable MANY":             "apps: [" + app + ", replicas: $(MANY)}]",
		"no main app would start":                               "apps: [" + app + ", enabled: false}]",
		"bad.env:2:3: this quote is never closed":               "apps: [" + app + ", envFile: bad.env}]",
	} {
		p := podtest.New(t, manifest, "--isolation", "none", "-e", "ON=maybe")
		p.Write("broken.yaml", "apps:\n- {name: b")
		p.Write("wrong.yaml", "apps: [{name: b, comand: [x]}]")
		p.Write("bad.env", "A=1\nB=\"open\n")
		p.Contains(p.Start().Ends(125).Stderr(), want)
		if p.Exists("started") {
			p.Fatalf("an app was started")
		}
	}
}

func TestValidateListsVariables(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `
apps:
- {name: a, enabled: $(ON), command: [sh, -c, "run $(URL) $(PORT) $(hostname)"], env: {PORT: {default: 80}}}
- {name: b, command: [run, $(URL)]}`)
	validate := p.Command("validate", "pod.yaml")
	validate.Args = []string{validate.Path, "validate", "pod.yaml"}
	out, err := validate.CombinedOutput()
	p.Must(err)
	p.Equal(string(out), "pod.yaml: valid\n  needs ON, for a\n  takes PORT, or else \"80\", for a\n  needs URL, for a, b\n")
}

// podinit widens the slack of some of its threads, and so many apps are forked by several.
func TestAppsHaveTheCallersTimerSlack(t *testing.T) {
	bothWays(t, func(t *testing.T, at place) {
		const apps = 20
		manifest := "apps:\n"
		for i := range apps {
			manifest += "- {<<: *app, name: a" + strconv.Itoa(i) + ", command: [cat, /proc/self/timerslack_ns]}\n"
		}
		p := at(manifest, "--log-format", "raw")
		own, err := os.ReadFile("/proc/self/timerslack_ns")
		p.Must(err)
		p.Equal(p.Start().Ends(0).Stdout(), strings.Repeat(string(own), apps))
	})
}
