package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// mappedPod has a volume of each kind.
const mappedPod = `
hostUsers: false
securityContext: {fsGroup: 9, sysctls: [{name: net.ipv4.ip_default_ttl, value: "9"}]}
volumes:
- {name: v, hostPath: {path: v}}
- {name: disk, emptyDir: {}}
- {name: memory, emptyDir: {medium: Memory}}
- {name: claim, persistentVolumeClaim: {claimName: data}}
- {name: files, files: {items: [{path: dir/a, content: given}]}}
apps:
- <<: *app
  name: a
  onFailure: restart
  securityContext: {capabilities: {add: [NET_ADMIN, SYS_ADMIN]}}
  command: [sh, -c, 'trap "exit 0" TERM; mount -t tmpfs own /tmp && touch /tmp/own; echo up >>/v/up; IDLE']
  volumeMounts:
  - {name: v, mountPath: /v}
  - {name: v, mountPath: /sub, subPath: made}
  - {name: disk, mountPath: /disk}
  - {name: memory, mountPath: /memory}
  - {name: claim, mountPath: /claim}
  - {name: files, mountPath: /files}`

func firstIDOf(p *podtest.Pod) int {
	fields := strings.Fields(p.Do(0, "exec", "--", "cat", "/proc/self/uid_map"))
	first, err := strconv.Atoi(fields[1])
	p.Must(err)
	p.Equal(fmt.Sprint(fields[0], " ", fields[2], " ", first >= 1<<30), "0 65536 true")
	return first
}

func TestAPodWithItsOwnUsers(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, mappedPod).Detach()
	p.AwaitFile("v/up")
	inside := func(script string) string { return p.Do(0, "exec", "--", "sh", "-c", "exec 2>&1; "+script) }
	first := firstIDOf(p)
	survey := func() {
		p.Equal(inside(`touch /new /etc/new /v/new /sub/new /disk/new /memory/new /claim/new /dev/shm/new /proc/1/fd/1
			stat -c %u:%g / /bin/busybox /etc/hosts /dev /dev/termination-log /v /sub /dev/shm | uniq
			stat -c %u:%g /disk /memory/new /claim/new /files/dir/a | uniq
			ip link set lo mtu 1500; ls /tmp; cat /proc/sys/net/ipv4/ip_default_ttl
			umount /proc/sys 2>/dev/null || echo locked`), "0:0\n0:9\nown\n9\nlocked\n")
	}
	survey()

	// Nothing that outlives the pod has its range.
	p.Write("copied", "text")
	p.Do(0, "cp", "copied", p.Name+":/v/copied")
	p.Do(0, "exec", "--user", "7:8", "--", "touch", "/v/other")
	owners := exec.Command("stat", "-c", "%u:%g", "v/new", "v/made", "v/copied", "v/other")
	owners.Dir = p.Dir
	p.Equal(output(p, owners), "0:0\n0:0\n0:0\n7:8\n")
	p.Do(0, "cp", "--archive", p.Name+":/v/other", "back")
	p.Equal(output(p, exec.Command("stat", "-c", "%u:%g", p.Path("back"))), "7:8\n")

	// The next run starts from a standby.
	p.Do(0, "signal", "KILL", p.Name+"/a")
	p.Await("the second run", func() bool { return p.Read("v/up") == "up\nup\n" })
	survey()

	other := podtest.New(t, "{hostUsers: false, shareProcessNamespace: true, apps: [{name: a, command: [sleep, '999']}]}").Detach()
	other.AwaitEvent("started", "a", 1)
	if firstIDOf(other) == first {
		t.Errorf("two pods have the ids from %d", first)
	}
	// Its root is nobody to PID 1.
	other.Do(1, "exec", "--", "kill", "1")
}

func TestOwnUsersAndLabelsAreRefusedWhereTheyCannotHold(t *testing.T) {
	t.Parallel()
	refuses := func(message, fields string, flags ...string) {
		t.Helper()
		p := podtest.Run(t, 125, fields+"\napps: [{name: a, command: ['true']}]", flags...)
		p.Contains(p.Stderr(), message)
	}
	refuses("with hostUsers: false, the ids end at 65535", "hostUsers: false\nsecurityContext: {runAsUser: 70000}")
	refuses("needs --engine fast", "hostUsers: false", "--engine", "libcontainer")
	refuses("hostUsers: false", "hostUsers: false", "--net", "host")
	refuses("needs isolation", "hostUsers: false", "--isolation", "none")
	refuses("appArmorProfile: ", "securityContext: {appArmorProfile: {type: Localhost, localhostProfile: absent}}")
	if _, err := os.Stat("/sys/fs/selinux/enforce"); err != nil {
		refuses("this host has no SELinux policy", "securityContext: {seLinuxOptions: {level: 's0:c1'}}")
	}
}
