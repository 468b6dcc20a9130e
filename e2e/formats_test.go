package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func kubernetesPod(spec string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: shop}\nspec:\n  restartPolicy: Never" + spec
}

func TestSecretsStayInMemoryAndOutOfReports(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, kubernetesPod(`
  volumes: [{name: s, secret: {secretName: s}}, {name: v, hostPath: {path: v}}]
  containers:
  - name: a
    image: any
    envFrom: [{secretRef: {name: s}}]
    volumeMounts: [{name: s, mountPath: /s}, {name: v, mountPath: /v}]
    command: [sh, -c, '[ $(cat /s/KEY) = $KEY ] && stat -fc %T /s; touch /v/up; exec sleep 999']
  - {name: b, image: any, envFrom: [{secretRef: {name: s}}], command: [$(KEY)]}`), "--image", "*=fs", "secret.yaml", "--grace=0")
	p.Write(
		"secret.yaml",
		"{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop}, stringData: {KEY: hunter2}}",
	)
	p.Start().AwaitFile("v/up")
	p.AwaitEvent("exited", "b", 1)
	onDisk, _ := exec.Command("grep", "-rl", "hunter2", p.Path("state")).Output()
	p.Stop(137).Equal(string(onDisk)+linesOf(p.Stdout(), "a"), "tmpfs\n")
	if said := p.Stderr() + p.Read(
		"events",
	) + p.Read(
		"result",
	) + p.Read(
		"termination-log",
	); strings.Contains(
		said,
		"hunter2",
	) {
		p.Fatalf("podinit gave the secret away")
	}
}

func TestClaimOutlivesItsPod(t *testing.T) {
	t.Parallel()
	manifest := func(context, readOnly, script string) string {
		return kubernetesPod(`
  securityContext: ` + context + `
  volumes: [{name: data, persistentVolumeClaim: {claimName: db, readOnly: ` + readOnly + `}}]
  containers: [{name: a, image: any, volumeMounts: [{name: data, mountPath: /data}], command: [sh, -c, '` + script + `']}]
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db, namespace: shop}}`)
	}
	root := "--root=" + t.TempDir()
	podtest.Run(
		t,
		0,
		manifest("{}", "false", "umask 077; mkdir /data/d; echo one >/data/d/rows; ln -s /etc/passwd /data/link"),
		root,
		"--image",
		"*=fs",
	)
	podtest.Run(
		t,
		0,
		manifest("{runAsUser: 1000, fsGroup: 55}", "false", "echo two >>/data/d/rows"),
		root,
		"--image",
		"*=fs",
	)
	p := podtest.Run(
		t,
		0,
		manifest("{}", "true", "cat /data/d/rows; stat -c %a:%g /data/d; ! touch /data/x 2>/dev/null"),
		root,
		"--image",
		"*=fs",
	)
	p.Equal(p.Stdout(), "one\ntwo\n2770:55\n")
}

func TestDeafPid1IsExplained(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, kubernetesPod(`
  terminationGracePeriodSeconds: 1
  containers:
  - {name: deaf, image: any, command: [sleep, "999"]}
  - {name: slow, image: any, command: [sh, -c, 'trap "sleep 999" TERM; echo up; IDLE']}`), "--image", "*=fs")
	p.AwaitEvent("started", "deaf", 1)
	p.Await("the handler", func() bool { return p.Stdout() != "" })
	for line := range strings.Lines(p.Stop(137).Read("termination-log")) {
		p.Equal(
			fmt.Sprint(
				strings.Contains(line, "as PID 1 of its own namespace") &&
					strings.Contains(line, "shareProcessNamespace: true"),
			),
			fmt.Sprint(strings.HasPrefix(line, "  deaf")),
		)
	}
}

func TestSharedProcessNamespaceShowsOtherUsers(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, kubernetesPod(`
  shareProcessNamespace: true
  initContainers: [{name: server, image: any, restartPolicy: Always, securityContext: {runAsUser: 101}, command: [sleep, "999"]}]
  containers: [{name: a, image: any, command: [sh, -c, 'pidof sleep | wc -w; ls /proc/1']}]`), "--image", "*=fs")
	p.Equal(p.Stdout(), "a      | 1\n")
}

func TestSubPathThatAnOptionalConfigMapLacks(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, kubernetesPod(`
  volumes: [{name: o, configMap: {name: none, optional: true}}]
  containers: [{name: a, image: any, volumeMounts: [{name: o, mountPath: /app.conf, subPath: app.conf}], command: [test, -d, /app.conf]}]`), "--image", "*=fs")
	p.Contains(p.Stderr(), `volume "o" has no file for the subPath of /app.conf`)
}

func TestHostIPC(t *testing.T) {
	t.Parallel()
	p := podtest.New(
		t,
		"hostIPC: true\napps: [{<<: *app, name: a, command: [sh, -c, 'readlink /proc/self/ns/ipc; cat /dev/shm/note']}]",
	)
	p.Wrap(`exec unshare -m sh -c 'mount -t tmpfs shm /dev/shm && echo shared >/dev/shm/note && exec "$@"' sh "$@"`)
	p.Equal(p.Start().Ends(0).Stdout(), namespace("self", "ipc")+"\nshared\n")
}

func TestUnknownSysctlStartsNothing(t *testing.T) {
	t.Parallel()
	p := podtest.Run(
		t,
		125,
		"securityContext: {sysctls: [{name: net.ipv4.nosuch, value: 1}]}\napps: [{<<: *app, name: a, command: [echo, ran]}]",
	)
	p.Equal(p.Stdout(), "")
	p.Contains(p.Stderr(), "sysctl net.ipv4.nosuch: this kernel has none of that name")
}

// appcPod imports an ACI named example.com/app, whose app section is imageApp.
func appcPod(t *testing.T, imageApp, podFields string, flags ...string) *podtest.Pod {
	p := podtest.New(t, "", flags...)
	p.Write(
		"pod.yaml",
		`{"acKind": "PodManifest", "acVersion": "0.8.11", "volumes": [{"name": "v", "kind": "host", "source": "`+p.Path(
			"v",
		)+`"}], `+podFields+`}`,
	)
	importImage(p, archive(p, "rootfs/", map[string]string{
		"manifest": `{"acKind": "ImageManifest", "acVersion": "0.8.11", "name": "example.com/app",
			"annotations": [{"name": "from", "value": "image"}, {"name": "both", "value": "image"}], "app": ` + imageApp + `}`,
	}))
	return p
}

func TestAppcHandlersAndEnvironment(t *testing.T) {
	t.Parallel()
	p := appcPod(t, `{"user": "web", "group": "/bin/busybox", "supplementaryGIDs": [9], "workingDirectory": "/etc",
		"environment": [{"name": "A", "value": "$(B) $$"}], "mountPoints": [{"name": "v", "path": "/v"}],
		"exec": ["sh", "-c", "cat /v/pre; echo $(id -u) $(id -G) $PWD $AC_APP_NAME $container $A $PATH; test -c /dev/console"],
		"eventHandlers": [
			{"name": "pre-start", "exec": ["sh", "-c", "echo pre $AC_APP_NAME >/v/pre"]},
			{"name": "post-stop", "exec": ["sh", "-c", "sleep 2; touch /v/saved"]}]}`,
		`"apps": [{"name": "worker", "image": {"name": "example.com/app"}}]`)
	p.Equal(
		p.Start().Ends(0).Stdout(),
		"pre worker\n101 0 9 /etc worker podinit $(B) $$ /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n",
	)
	p.AwaitFile("v/saved")
}

func TestAppcIsolators(t *testing.T) {
	t.Parallel()
	p := appcPod(
		t,
		`{"user": "0", "group": "0", "exec": ["true"]}`,
		`"apps": [{"name": "a", "image": {"name": "example.com/app"}, "app": {
		"user": "0", "group": "0", "exec": ["sh", "-c", "grep -E 'CapBnd|NoNew' /proc/self/status; cat /proc/self/oom_score_adj; mkdir /x 2>&1; payload eat 200"],
		"isolators": [
			{"name": "resource/memory", "value": {"limit": "32M"}},
			{"name": "os/linux/capabilities-retain-set", "value": {"set": ["CAP_KILL"]}},
			{"name": "os/linux/no-new-privileges", "value": true},
			{"name": "os/linux/oom-score-adj", "value": 900},
			{"name": "os/linux/seccomp-remove-set", "value": {"set": ["mkdir", "mkdirat"], "errno": "ENOSPC"}}]}}]`,
	)
	p.Start().
		Ends(137).
		Contains(p.Stdout(), "CapBnd:\t0000000000000020\nNoNewPrivs:\t1\n900\n", "No space left on device")
}

func TestAppcMetadataService(t *testing.T) {
	t.Parallel()
	const client = `{"user": "0", "group": "0", "exec": ["sh", "/v/client"], "mountPoints": [{"name": "v", "path": "/v"}]}`
	const apps = `"annotations": [{"name": "team", "value": "a"}],
		"apps": [{"name": "app", "image": {"name": "example.com/app"}, "annotations": [{"name": "both", "value": "pod"}]}]`
	const ask = `ask() { name=$1; path=$2; shift 2; wget -S -O /v/$name "$@" $AC_METADATA_URL/acMetadata/v1/$path 2>/v/$name.head || echo refused $name; }; `
	p := appcPod(t, client, apps)
	p.Write("v/client", ask+`
		ask uuid pod/uuid; ask pod pod/manifest; ask notes pod/annotations
		ask app-notes apps/app/annotations; ask image apps/app/image/manifest; ask id apps/app/image/id
		ask signature pod/hmac/sign --post-data content=hello
		ask stranger apps/other/annotations
		AC_METADATA_URL=${AC_METADATA_URL%/*}/guess ask tokenless pod/uuid`)
	p.Equal(p.Start().Ends(0).Stdout(), "refused stranger\nrefused tokenless\n")
	p.Equal(
		p.Read("v/notes")+p.Read("v/app-notes"),
		`[{"name":"team","value":"a"}][{"name":"both","value":"pod"},{"name":"from","value":"image"}]`,
	)
	p.Contains(p.Read("v/uuid.head")+p.Read("v/id"), "Content-Type: text/plain; charset=us-ascii\n", "sha512-")
	for name, kind := range map[string]string{"v/pod": "PodManifest", "v/image": "ImageManifest"} {
		var document struct{ AcKind string }
		p.Must(json.Unmarshal([]byte(p.Read(name)), &document))
		p.Equal(document.AcKind, kind)
		p.Contains(p.Read(name+".head"), "Content-Type: application/json\n")
	}

	// Another pod of the same state root can tell who signed what.
	other := appcPod(t, client, apps, "--root", p.Path("state"))
	proof := "signature=" + strings.NewReplacer("+", "%2B", "=", "%3D").Replace(p.Read("v/signature"))
	other.Write("v/client", ask+`ask uuid pod/uuid
		ask genuine pod/hmac/verify --post-data 'content=hello&`+proof+`&uuid=`+p.Read("v/uuid")+`'
		ask altered pod/hmac/verify --post-data 'content=hullo&`+proof+`&uuid=`+p.Read("v/uuid")+`'
		ask impostor pod/hmac/verify --post-data "content=hello&`+proof+`&uuid=$(cat /v/uuid)"`)
	other.Equal(other.Start().Ends(0).Stdout(), "refused altered\nrefused impostor\n")
	other.Contains(other.Read("v/altered.head"), "403")
}

func TestSocketActivationSpansRestarts(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ engine, shared string }{{"fast", "true"}, {"fast", "false"}, {"libcontainer", "false"}} {
		p := podtest.Run(t, 0, `
shareProcessNamespace: `+c.shared+`
apps:
- <<: *app
  name: server
  role: sidecar
  securityContext: {runAsUser: 101}
  ports: [{name: main, containerPort: 80, count: 40, socketActivated: true}, {name: log, containerPort: 514, protocol: UDP, socketActivated: true}]
  command: [payload, accept]
- {<<: *app, name: client, command: [sh, -c, 'for i in 1 2 3; do nc 127.0.0.1 80 </dev/null; done']}`, "--engine", c.engine)
		p.Equal(linesOf(p.Stdout(), "client"), strings.Repeat("activated\n", 3))
		p.Contains(linesOf(p.Stdout(), "server"), strings.Repeat("fds 41 mine true\n", 3))
	}
}

func TestBundlesThatRuntimesWrite(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "runc", "crun")
	for _, runtime := range []string{"runc", "crun"} {
		for _, alone := range []bool{true, false} {
			p := podtest.New(t, `apps: [{name: tool, bundle: bundle, env: {MODE: fast}}]`)
			p.Must(os.Mkdir(p.Path("bundle"), 0o755), os.Symlink(podtest.Rootfs(t), p.Path("bundle/rootfs")))
			spec := exec.Command(runtime, "spec")
			spec.Dir = p.Path("bundle")
			output(p, spec)
			config := filepath.Join("bundle", "config.json")
			p.Write(config, strings.Replace(
				p.Read(config),
				`"sh"`,
				`"sh", "-c", "echo $(hostname) $MODE $TERM $(ulimit -n) $(grep -E 'CapBnd|NoNew' /proc/self/status); ! touch /x 2>/dev/null"`,
				1,
			))
			want := p.Name + " fast"
			if alone {
				p.Cmd.Args[2], want = "bundle", runtime
			}
			p.Equal(p.Start().Ends(0).Stdout(), want+" xterm 1024 CapBnd: 0000000020000420 NoNewPrivs: 1\n")
		}
	}
}

func TestAppcSourceMustExistOnlyToRun(t *testing.T) {
	t.Parallel()
	p := podtest.Run(
		t,
		125,
		`{"acKind": "PodManifest", "acVersion": "0.8.11", "volumes": [{"name": "v", "kind": "host", "source": "/no/such"}],
		"apps": [{"name": "a", "image": {"name": "example.com/app"}}]}`,
	)
	p.Contains(p.Stderr(), `volumes[0].source: "/no/such" does not exist`)
	p.Contains(p.Do(0, "validate", "pod.yaml"), "warning: pod.yaml:1:", "so the pod cannot run here")
}
