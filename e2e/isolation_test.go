package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func namespace(pid, kind string) string {
	name, _ := os.Readlink("/proc/" + pid + "/ns/" + kind)
	return name
}

func TestPodHasItsOwnNamespaces(t *testing.T) {
	t.Parallel()
	p := podtest.Start(
		t,
		`apps: [{<<: *app, name: a, command: [sleep, "999"]}, {<<: *app, name: b, command: [sleep, "999"]}]`,
	)
	p.AwaitEvent("started", "a", 1)
	p.AwaitEvent("started", "b", 1)
	init, a, b := strconv.Itoa(p.Init()), strconv.Itoa(processes(p, "a")[0]), strconv.Itoa(processes(p, "b")[0])
	p.Contains(procFile(p.Init(), "status"), "Name:\tpodinit\n", "\t"+init+"\t1\n")
	for kind, shared := range map[string]bool{"pid": false, "net": true, "ipc": true, "uts": true, "mnt": false, "cgroup": false} {
		p.Equal(
			fmt.Sprint(
				kind,
				namespace(init, kind) == namespace("self", kind),
				namespace(a, kind) == namespace(b, kind),
				namespace(a, kind) == namespace(init, kind),
			),
			fmt.Sprint(kind, false, shared, shared),
		)
	}
}

func TestNetworkAndNames(t *testing.T) {
	t.Parallel()
	const manifest = `apps: [{<<: *app, name: a, command: [sh, -c, 'readlink /proc/self/ns/net; hostname; cat /etc/hostname /etc/hosts /etc/resolv.conf; ip -o link show lo']}]`
	resolver, _ := os.ReadFile("/etc/resolv.conf")
	p := podtest.Run(t, 0, manifest, "--net=private")
	p.Contains(p.Stdout(), p.Name+"\n"+p.Name+"\n", "127.0.0.1\t"+p.Name+"\n"+string(resolver), "LOOPBACK,UP")
	hostname, err := os.Hostname()
	p = podtest.Run(t, 0, manifest, "--net=host")
	p.Must(err)
	p.Contains(p.Stdout(), namespace("self", "net")+"\n"+hostname+"\n")
}

func TestAppsWithoutASharedProcessNamespace(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 0, `
shareProcessNamespace: false
apps: [{<<: *app, name: a, command: [sh, -c, 'echo $$$$ /proc/[0-9]*; wc -c </proc/timer_list; echo 1 2>/dev/null >/proc/sys/net/ipv4/ip_forward || echo refused']}]`, engine)
		p.Equal(p.Stdout(), "1 /proc/1\n0\nrefused\n")
	})
}

const freshLayer = `
apps:
- <<: *app
  name: a
  onFailure: restart
  maxRestarts: 1
  command: [sh, -c, 'ls /litter /dev/litter /etc/group 2>/dev/null; touch /litter /dev/litter; rm /etc/group; echo changed >/etc/passwd; exit 1']`

func TestEachRunHasAFreshLayer(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 1, freshLayer, engine)
		p.Equal(p.Stdout(), "/etc/group\n/etc/group\n")
		p.Contains(p.Read("fs/etc/passwd"), "root:x:0")
		p.Equal(fmt.Sprint(p.Exists("fs/litter"), p.Exists("fs/etc/hosts"), p.Exists("fs/v")), "false false false")
	})
}

func TestRootfsIsCopiedWhereOverlayfsCannotBeUsed(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, freshLayer)
	// An overlay cannot hold another's upper layer, as in many containers.
	p.Wrap(`exec unshare -m sh -c 'mkdir o state && mount -t tmpfs o o && mkdir o/l o/u o/w &&
		mount -t overlay -o lowerdir=o/l,upperdir=o/u,workdir=o/w o state && exec "$@"' sh "$@"`)
	p.Equal(p.Start().Ends(1).Stdout(), "/etc/group\n/etc/group\n")
	p.Equal(fmt.Sprint(strings.Count(p.Stderr(), "so each run copies its rootfs"), p.Exists("fs/litter")), "1 false")
}

func TestAppWithoutRootfsSeesTheHostReadOnly(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `
volumes: [{name: v, hostPath: {path: v}}]
apps:
- name: a
  volumeMounts: [{name: v, mountPath: /no/such/place}]
  command: [sh, -c, 'cat /mnt/seen; ls -A /tmp /run /mnt/state; for d in / /etc /mnt /tmp /run /no/such/place; do touch $d/x 2>/dev/null && echo wrote $d; done']`, engine, "--root=/mnt/state")
		p.Wrap(`exec unshare -m sh -c 'mount -t tmpfs host /mnt && echo submount >/mnt/seen && exec "$@"' sh "$@"`)
		p.Equal(
			p.Start().Ends(0).Stdout(),
			"submount\n/mnt/state:\n\n/run:\nlock\n\n/tmp:\nwrote /tmp\nwrote /run\nwrote /no/such/place\n",
		)
		if _, err := os.Stat("/no"); err == nil {
			t.Error("the mount point was made on the host")
		}
	})
}

func TestVolumes(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `
securityContext: {fsGroup: 300}
volumes:
- {name: disk, emptyDir: {}}
- {name: memory, emptyDir: {medium: Memory, sizeLimit: 64Ki}}
- {name: host, hostPath: {path: v}}
- {name: made, hostPath: {path: new/dir, type: DirectoryOrCreate}}
- {name: file, hostPath: {path: v/made, type: FileOrCreate}}
apps:
- name: writer
  role: init
  rootfs: fs
  securityContext: {runAsUser: 1000}
  volumeMounts: [{name: disk, mountPath: /d, subPath: a/b}]
  command: [sh, -c, 'echo shared >/d/note; echo shm >/dev/shm/note']
- name: reader
  rootfs: fs
  volumeMounts:
  - {name: memory, mountPath: /disk/inner}
  - {name: disk, mountPath: /disk}
  - {name: host, mountPath: /ro, readOnly: true}
  - {name: host, mountPath: /etc/app.conf, subPath: conf}
  - {name: made, mountPath: /made}
  - {name: file, mountPath: /file}
  command:
  - sh
  - -c
  - |
    exec 2>/dev/null
    cat /disk/a/b/note /dev/shm/note /etc/app.conf
    stat -c '%a %g' /disk /disk/inner /disk/a/b/note
    head -c 100000 /dev/zero >/disk/inner/big || echo full
    touch /ro/x || echo read-only
    echo one >/made/out; echo two >/file`, engine)
		p.Write("v/conf", "setting\n")
		p.Equal(
			linesOf(p.Start().Ends(0).Stdout(), "reader"),
			"shared\nshm\nsetting\n2775 300\n2775 300\n644 300\nfull\nread-only\n",
		)
		p.Equal(p.Read("new/dir/out")+p.Read("v/made"), "one\ntwo\n")
	})
}

func TestIdentity(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.Run(t, 0, `
x-show: &show [sh, -c, 'echo $HOME $(grep -E "^(Uid|Gid|Groups):" /proc/self/status)']
securityContext: {supplementalGroups: [7]}
apps:
- {<<: *app, name: root, command: *show}
- {<<: *app, name: known, command: *show, securityContext: {runAsUser: 101}}
- {<<: *app, name: regrouped, command: *show, securityContext: {runAsUser: 101, runAsGroup: 5}}
- {<<: *app, name: unknown, command: *show, securityContext: {runAsUser: 4242}}`, engine)
		for app, want := range map[string]string{
			"root":      "/root Uid: 0 0 0 0 Gid: 0 0 0 0 Groups: 0 7\n",
			"known":     "/home/web Uid: 101 101 101 101 Gid: 102 102 102 102 Groups: 7 102 200\n",
			"regrouped": "/home/web Uid: 101 101 101 101 Gid: 5 5 5 5 Groups: 5 7 200\n",
			"unknown":   "/ Uid: 4242 4242 4242 4242 Gid: 0 0 0 0 Groups: 0 7\n",
		} {
			p.Equal(linesOf(p.Stdout(), app), want)
		}
	})
}

func TestCapabilitiesAndFilters(t *testing.T) {
	t.Parallel()
	p := podtest.Run(t, 0, `
x-show: &show [sh, -c, 'echo $(grep -E "^(Cap...|NoNewPrivs|Seccomp):" /proc/self/status | cut -f2 | sed "s/^0*\(.\)/\1/")']
apps:
- {<<: *app, name: plain, command: *show}
- {<<: *app, name: user, command: *show, securityContext: {runAsUser: 1, allowPrivilegeEscalation: false}}
- {<<: *app, name: picked, command: *show, securityContext: {capabilities: {drop: [ALL], add: [NET_ADMIN]}, seccompProfile: {type: Unconfined}}}`)
	p.Equal(linesOf(p.Stdout(), "plain"), "0 a80425fb a80425fb a80425fb 0 0 2\n")
	p.Equal(linesOf(p.Stdout(), "user"), "0 0 0 a80425fb 0 1 2\n")
	p.Equal(linesOf(p.Stdout(), "picked"), "0 1000 1000 1000 0 0 0\n")
}

func TestRlimits(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `
x-show: &show [sh, -c, 'echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -l) $(ulimit -c)']
apps:
- {<<: *app, name: set, command: *show, rlimits: {nofile: {soft: 100, hard: 200}, core: 0}}
- {<<: *app, name: inherited, command: *show}`, engine)
		p.Wrap(`ulimit -Sn 512 && ulimit -Hn 2048 && ulimit -l 64 && ulimit -c 0 && exec "$@"`)
		p.Start().Ends(0)
		p.Equal(linesOf(p.Stdout(), "set")+linesOf(p.Stdout(), "inherited"), "100 200 64 0\n512 2048 64 0\n")
	})
}
