package e2e

import (
	"fmt"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func underOperator(t *testing.T, config, manifest string) *podtest.Pod {
	p := podtest.New(t, manifest, "--config", "operator/config.yaml", "--image", "*=fs")
	p.Write("operator/config.yaml", config)
	return p
}

func TestWhatTheOperatorForbids(t *testing.T) {
	t.Parallel()
	app := func(fields string) string { return "apps: [{name: a, command: [echo, ran], " + fields + "}]" }
	confined := func(context string) string { return app("image: x, securityContext: {" + context + "}") }
	for _, c := range []struct{ key, manifest, message string }{
		{"privileged", confined("privileged: true"), `app "a": privileged`},
		{"hostPaths", confined("privileged: true"), `app "a": privileged`},
		{"hostPaths", app(""), "a root that is not an image"},
		{"hostPaths", app("rootfs: fs"), "a root that is not an image"},
		{"hostPaths", "volumes: [{name: v, hostPath: {path: v}}]\n" + confined(""), `volume "v": hostPath`},
		{"hostPaths", "hostIPC: true\n" + confined(""), "the host's /dev/shm"},
		{"hostNamespaces", "hostIPC: true\n" + confined(""), "hostIPC"},
		{"hostNamespaces", kubernetesPod("\n  hostNetwork: true\n  containers: [{name: a, image: x, command: [echo, ran]}]"), "the host's network"},
		{"unconfined", "securityContext: {seccompProfile: {type: Unconfined}}\n" + confined(""), "a seccompProfile other than RuntimeDefault"},
		{"unconfined", confined("readonlyPaths: []"), "setting maskedPaths or readonlyPaths"},
		{"addedCapabilities", confined("capabilities: {add: [CHOWN, NET_ADMIN]}"), "the capability NET_ADMIN"},
		{"addedCapabilities", confined("capabilities: {add: [ALL]}"), "the capability ALL"},
	} {
		p := underOperator(t, "allow: {"+c.key+": false}", c.manifest).Start().Ends(125)
		p.Contains(p.Stdout()+p.Stderr(), c.message, "is forbidden by the operator's allow.")
		p.Equal(underOperator(t, "allow: {"+c.key+": true}", c.manifest).Start().Ends(0).Stdout(), "ran\n")
	}
	for fields, message := range map[string]string{"oomScoreAdj: -1": "an oomScoreAdj below 0", "rlimits: {nofile: 2000000000}": "raising rlimits.nofile"} {
		p := underOperator(t, "allow: {addedCapabilities: false}", app("image: x, "+fields)).Start().Ends(125)
		p.Contains(p.Stderr(), message, "is forbidden by the operator's allow.addedCapabilities")
	}
	underOperator(
		t,
		"allow: {privileged: false, unconfined: false, addedCapabilities: false, hostNamespaces: false, hostPaths: false}",
		confined("capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}"),
	).Start().
		Ends(0)
}

func TestOperatorsConfinement(t *testing.T) {
	t.Parallel()
	p := underOperator(t, "{seccompProfile: profile.json, maskedPaths: [/etc/group], readonlyPaths: [/tmp]}", `
apps: [{name: a, image: x, securityContext: {maskedPaths: []}, command: [sh, -c, 'wc -c </etc/group; touch /tmp/x 2>&1; payload syscalls']}]`)
	p.Write("operator/profile.json", customProfile)
	p.Start().Ends(0).Contains(p.Stdout(), "0\ntouch: /tmp/x: Read-only file system\n", "getpriority-high 77")
}

func TestOperatorsBadFileStartsNothing(t *testing.T) {
	t.Parallel()
	p := underOperator(
		t,
		"allow: {privilegd: no}\nmaskedPaths: [etc]",
		"apps: [{name: a, command: [echo, ran]}]",
	).Start().
		Ends(125)
	p.Equal(
		p.Stdout()+p.Stderr(),
		"operator/config.yaml:1:9: allow.privilegd: unknown field; did you mean `privileged`?\n"+
			"operator/config.yaml:2:15: maskedPaths[0]: must be an absolute path below /\n",
	)
}

func TestOldRecordsGiveWay(t *testing.T) {
	t.Parallel()
	p := underOperator(
		t,
		"records: {maxAppLogBytes: 100Ki, maxEndedPods: 3}",
		`apps: [{<<: *app, name: a, command: [seq, "20000"]}]`,
	)
	for i := range 5 {
		p.Do(0, "run", "pod.yaml", "--config", "operator/config.yaml", "--name", fmt.Sprint(p.Name, "-", i))
	}
	p.Contains(p.Do(125, "logs"), fmt.Sprintf("name a pod: %s-2, %[1]s-3, %[1]s-4\n", p.Name))
	if lines := strings.Count(p.Do(0, "logs", p.Name+"-4"), "\n"); lines < 1000 || lines > 2500 {
		t.Errorf("%d lines were kept", lines)
	}
	p.Write("operator/config.yaml", "records: {maxEndedBytes: 1Ki}")
	p.Do(0, "run", "pod.yaml", "--config", "operator/config.yaml", "--name", p.Name)
	p.Equal(p.Do(0, "gc"), p.Name+"\n")
}

func TestOperatorsCgroupParent(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "catatonit", "ip")
	p := underOperator(
		t,
		"cgroupParent: /team/pods",
		`apps: [{name: a, image: x, command: [sleep, "999"], resources: {limits: {pids: 9}}}]`,
	)
	// The sandbox's cgroups are its own, whatever their path.
	p.Wrap(
		`exec ` + podtest.Project(
			t,
			"scripts/sandbox.sh",
		) + ` sh -ec '"$@" -d >/dev/null; "$1" --root state wait --for ready
		find /sys/fs/cgroup -path "*/team/pods/podinit-*/app-a/pids.max" -exec cat {} +; "$1" --root state stop' sh "$@"`,
	)
	p.Equal(p.Start().Ends(0).Stdout(), "9\n")
}

func TestOperatorsMountPropagation(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		for mode, want := range map[string]string{"None": "", "HostToContainer": "/rw/later/file\n"} {
			p := underOperator(t, "mountPropagation: "+mode, `
volumes: [{name: v, hostPath: {path: v}}]
apps:
- name: a
  image: x
  volumeMounts: [{name: v, mountPath: /rw}, {name: v, mountPath: /ro, readOnly: true}]
  command: [sh, -c, 'touch /rw/up; until [ -e /rw/mounted ]; do sleep 0.02; done; find /rw /ro -name file']`)
			p.Cmd.Args = append(p.Cmd.Args, engine)
			p.Wrap(`exec unshare -m sh -ec 'mkdir v/later; mount --bind v v; mount --make-shared v; "$@" &
				until [ -e v/up ]; do kill -0 $!; sleep 0.02; done; mount -t tmpfs later v/later; touch v/later/file v/mounted; wait $!' sh "$@"`)
			p.Equal(p.Start().Ends(0).Stdout(), want)
		}
	})
}
