package change

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

const shop = `
volumes:
- {name: v, hostPath: {path: v}}
- {name: scratch, emptyDir: {}}
- {name: settings, files: {items: [{path: colour, content: red}]}}
apps:
- {name: db, rootfs: fs, ` + idle + `, volumeMounts: [{name: scratch, mountPath: /s}]}
- name: web
  rootfs: fs
  after: [db]
  env: {PORT: 80}
  volumeMounts: [{name: scratch, mountPath: /s}, {name: settings, mountPath: /etc/web}]
  ` + idle + `
- {name: old, <<: *app, ` + idle + `}
`

func TestOnlyWhatDiffersIsTouched(t *testing.T) {
	t.Parallel()
	onlyWhatDiffersIsTouched(t)
}

func TestOnlyWhatDiffersIsTouchedUnderLibcontainer(t *testing.T) {
	t.Parallel()
	onlyWhatDiffersIsTouched(t, "--engine", "libcontainer")
}

func onlyWhatDiffersIsTouched(t *testing.T, flags ...string) {
	p := detach(t, shop, flags...)
	init := p.Init()
	p.in("db", "echo row >/s/table; echo layer >/mark")
	p.Contains(p.apply(0), "unchanged")

	p.edit("PORT: 80", "PORT: 81", "content: red", "content: blue", "name: old", "name: new")
	const story = "old removed, web restarted (env.PORT, volumes.settings.files.items.colour), new added"
	p.Contains(p.apply(0, "--dry-run"), story)
	p.Equal(p.runs("db", "web", "old"), "db=1 web=1 old=1")
	p.Contains(p.apply(0), story)
	p.Equal(p.runs("db", "web", "new"), "db=1 web=2 new=1")
	p.Equal(p.in("web", "echo $PORT $(cat /etc/web/colour /s/table)"), "81 bluerow")
	p.Equal(p.in("db", "cat /mark"), "layer")
	p.Contains(p.Do(125, "exec", p.Name+"/old", "--", "true"), "old")
	if p.Init() != init {
		t.Error("PID 1 was replaced")
	}

	// It starts again as changed.
	p.Do(0, "stop", p.Name)
	p.Do(0, "start", p.Name)
	p.Do(0, "wait", "--for", "ready", p.Name)
	p.Equal(p.in("web", "echo $PORT $(cat /etc/web/colour)"), "81 blue")
	p.Contains(p.apply(0), "unchanged")
}

func TestAnAddedAppGetsWhatThePodNeverHad(t *testing.T) {
	t.Parallel()
	p := detach(t, "apps:\n- {name: first, rootfs: fs, "+idle+"}\n")
	before, port := p.holdings(), freePort(t)
	p.Write("v/greeting", "hello")
	first := p.Read("pod.yaml")
	p.Write("pod.yaml", first+`- name: second
  rootfs: fs
  command: [httpd, -f, -p, '8080', -h, /v]
  ports: [{containerPort: 8080, hostPort: `+port+`, hostIP: 127.0.0.1}]
  volumeMounts: [{name: v, mountPath: /v}, {name: data, mountPath: /data}, {name: tmp, mountPath: /t}]
- {name: onhost, `+idle+`}
volumes:
- {name: v, hostPath: {path: v}}
- {name: data, persistentVolumeClaim: {claimName: data}}
- {name: tmp, emptyDir: {}}
`)
	p.Contains(p.apply(0), "second added", "onhost added")
	p.Equal(p.in("second", "echo kept >/data/row; touch /t/x; cat /v/greeting"), "hello")
	p.in("onhost", "test -d /usr/share")
	p.Do(0, "restart", p.Name+"/second")
	p.Equal(p.in("second", "cat /v/greeting"), "hello")
	p.Contains(p.Do(0, "status", p.Name), port)
	if !accepts(port) {
		t.Error("the new port is not published")
	}
	p.Write("rival.yaml", "{volumes: [{name: d, persistentVolumeClaim: {claimName: data}}], "+
		"apps: [{name: a, rootfs: fs, command: ['true'], volumeMounts: [{name: d, mountPath: /d}]}]}")
	p.Contains(p.Do(125, "run", "--rm", "rival.yaml"), "claim data is being written by pod/"+p.Name)

	p.Write("pod.yaml", first)
	p.Contains(p.apply(0), "second removed")
	p.Equal(p.runs("first"), "first=1")
	p.Do(0, "run", "--rm", "rival.yaml")
	p.Equal(p.Read("state/claims/v1/default/data/row"), "kept\n")
	if accepts(port) || p.Exists("state/pods/"+p.Name+"/volumes/tmp") {
		t.Error("the removed app's port or emptyDir is still there")
	}
	t.Logf("PID 1 had %s, and has %s", before, p.holdings())
}

func TestChangesLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	p := detach(t, shop)
	there := []string{"content: red", "content: blue", "name: old", "name: new"}
	back := []string{"content: blue", "content: red", "name: new", "name: old"}
	round := func() {
		for _, edits := range [][]string{there, back} {
			p.edit(edits...)
			p.apply(0)
		}
	}
	round()
	// Files are closed in the background, so the least that is seen counts.
	least := p.holdings()
	for range 20 {
		p.Do(0, "status", p.Name)
		least = min(least, p.holdings())
	}
	for range 3 {
		round()
	}
	p.Await("PID 1 holds no more than "+least, func() bool { return p.holdings() == least })
	p.Equal(p.runs("db"), "db=1")
}

func TestAKubernetesPodFollowsItsConfigMapAndSecret(t *testing.T) {
	t.Parallel()
	const manifest = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: red}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: first-token}}
---
apiVersion: v1
kind: Pod
metadata: {name: shop}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: settings, configMap: {name: settings}}]
  containers:
  - name: db
    image: box
    env:
    - {name: UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
    - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    ` + idle + `
  - {name: web, image: box, volumeMounts: [{name: settings, mountPath: /etc/web}], ` + idle + `}
  - name: worker
    image: box
    env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}]
    ` + idle + "\n"
	image := "--image=box=" + podtest.Rootfs(t)
	p := detach(t, manifest, image)
	p.edit("colour: red", "colour: blue")
	p.Contains(p.apply(0, image), "web restarted (volumes.settings")
	p.edit("first-token", "second-token")
	said := p.apply(0, image)
	p.Contains(said, "worker restarted (env.TOKEN")
	if strings.Contains(said+p.Do(0, "events", p.Name), "-token") {
		t.Errorf("a secret is shown: %s", said)
	}
	p.Equal(p.runs("db", "web", "worker"), "db=1 web=2 worker=2")
	p.Equal(p.in("web", "cat /etc/web/colour")+" "+p.in("worker", "echo $TOKEN"), "blue second-token")
}

func TestAFailedChangeLosesNothing(t *testing.T) {
	t.Parallel()
	p := detach(t, "exitPolicy: onAnyFailure"+shop)
	p.in("db", "echo row >/s/table")
	good := p.Read("pod.yaml")

	p.edit("content: red", "content: blue", "{name: old, <<: *app, "+idle, "{name: new, <<: *app, command: [nosuch]")
	p.Contains(p.apply(125), "new could not start", "the pod runs as it did before")
	p.Equal(p.in("web", "cat /etc/web/colour"), "red")
	p.in("old", "true")

	p.Write("pod.yaml", good+"- {name: migrate, role: init, after: [db], <<: *app, command: [sh, -c, 'echo no table; exit 3']}")
	p.Contains(p.apply(125), "migrate exited with code 3", "the pod runs as it did before")

	p.Write("pod.yaml", good+"- {name: loose, rootfs: fs, securityContext: {privileged: true}, "+idle+"}")
	p.Write("rules.yaml", "allow: {privileged: false}")
	p.Contains(p.apply(125, "--config", "rules.yaml"), "forbidden by the operator's")

	p.Equal(p.runs("db")+" "+p.in("db", "cat /s/table"), "db=1 row")
	p.Write("pod.yaml", good)
	p.Contains(p.apply(0), "unchanged")
	p.Do(0, "stop", p.Name)
	p.Do(0, "start", p.Name)
	p.Contains(p.apply(0), "unchanged")
}

func TestTheRulesOfItsRunStillHold(t *testing.T) {
	t.Parallel()
	rules := t.TempDir() + "/rules.yaml"
	if err := os.WriteFile(rules, []byte("allow: {privileged: false}"), 0o600); err != nil {
		t.Fatal(err)
	}
	p := detach(t, shop, "--config", rules)
	p.edit("env: {PORT: 80}", "securityContext: {privileged: true}")
	p.Contains(p.apply(125), "forbidden by the operator's")
}

func TestAChangeOutlivesItsCommand(t *testing.T) {
	t.Parallel()
	const slowStop = "lifecycle: {preStop: {exec: {command: [sh, -c, " +
		"'touch /v/stopping; until [ -e /v/go ]; do sleep 0.05; done']}}}, terminationGracePeriodSeconds: 170"
	p := detach(t, "apps: [{name: web, <<: *app, env: {V: one}, "+slowStop+", "+idle+"}]")
	p.edit("V: one", "V: two")
	command := p.Command("apply", "pod.yaml", "--name", p.Name)
	p.Must(command.Start())
	p.AwaitFile("v/stopping")
	p.Must(command.Process.Kill())
	_ = command.Wait()
	p.Contains(p.Do(125, "restart", p.Name+"/web"), "is being changed")
	p.Write("v/go", "")
	p.Await("the change is stored", func() bool { return strings.Contains(p.savedManifest(), "V: two") })

	// It resumes as changed.
	p.Must(syscall.Kill(p.Init(), syscall.SIGKILL))
	_ = p.Command("wait", p.Name).Run()
	p.Contains(p.Do(0, "resume"), p.Name)
	p.Do(0, "wait", "--for", "ready", p.Name)
	p.Equal(p.in("web", "echo $V"), "two")
}

func TestWhatAppsShareReplacesThePod(t *testing.T) {
	t.Parallel()
	p := detach(t, "hostname: one"+shop)
	init := p.Init()
	p.edit("hostname: one", "hostname: two")
	p.Contains(p.apply(0), "all its apps share hostname")
	p.Do(0, "wait", "--for", "ready", p.Name)
	p.Equal(p.in("db", "hostname"), "two")
	if p.Init() == init {
		t.Error("PID 1 is the same")
	}
}

func TestApplyStartsAPodThatIsNotRunning(t *testing.T) {
	t.Parallel()
	p := pod{podtest.New(t, shop), t}
	t.Cleanup(func() { _ = p.Command("rm", "--force", p.Name).Run() })
	p.Contains(p.apply(0, "--wait"), "created")
	p.edit("PORT: 80", "PORT: 81")
	p.apply(0)
	p.Equal(p.runs("db", "web"), "db=1 web=2")
}

func TestAPodInTheForegroundIsReloadedWithItsFlags(t *testing.T) {
	t.Parallel()
	p := pod{podtest.Start(t, "hostname: one"+shop, "-e", "FLAG=kept"), t}
	p.AwaitEvent("ready", "web", 1)
	p.edit("PORT: 80", "PORT: 81")
	p.Contains(p.Do(0, "reload", p.Name), "web restarted (env.PORT")
	p.Equal(p.runs("db", "web")+" "+p.in("web", "echo $PORT $FLAG"), "db=1 web=2 81 kept")
	p.edit("PORT: 81", "PORT: 82")
	p.Contains(p.apply(0, "-e", "FLAG=kept"), "web restarted (env.PORT")
	p.edit("hostname: one", "hostname: two")
	p.Contains(p.Do(125, "reload", p.Name), "runs in the foreground", "all its apps share hostname")
	p.Equal(p.runs("db", "web"), "db=1 web=3")
	p.Stop(143)
}

func TestAsAUser(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Equipped,
		"TestOnlyWhatDiffersIsTouched",
		"TestAnAddedAppGetsWhatThePodNeverHad",
		"TestAPodInTheForegroundIsReloadedWithItsFlags",
		"TestANewImageStaysLeased",
	)
}
