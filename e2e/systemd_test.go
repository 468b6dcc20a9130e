package e2e

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"podinit/internal/podtest"
)

// systemdTree fills $1 with this machine's systemd, the programs beside it, and what they link to.
const systemdTree = `
cd "$1" && mkdir -p system/usr/bin system/etc/systemd/system
for program in /lib/systemd/systemd /lib/systemd/systemd-journald /bin/systemctl /bin/journalctl \
	/usr/bin/systemd-run /usr/bin/dbus-daemon /usr/bin/pasta; do
	cp -L --parents "$program" $(ldd "$program" | grep -o '/[^ ]*' | grep -v ':$') system
done
mkdir system/etc/systemd/user && cp "$4/podinit-resume.user.service" system/etc/systemd/user/podinit-resume.service
cp "$4/podinit@.user.service" system/etc/systemd/user/podinit@.service
cp "$4/podinit@.service" "$4/podinit-resume.service" system/etc/systemd/system
cp "$2" system/usr/bin/podinit && cp -a "$3" rootfs && cp -r "$5"/. .`

func TestSystemdUnderCgroupV2(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "qemu-system-x86_64", "cpio", "/lib/systemd/systemd", "dbus-daemon", "pasta")
	if runtime.GOARCH != "amd64" {
		podtest.Missing(t, "an x86-64 machine")
	}
	p := podtest.New(t, "")
	output(p, exec.Command("sh", "-ec", systemdTree, "sh", p.Path("v"), podtest.Binary(t), podtest.Rootfs(t),
		podtest.Project(t, "packaging"), podtest.Project(t, "e2e/testdata/systemd")))
	vm := exec.Command(podtest.Project(t, "scripts/vm.sh"), p.Path("v"), "sh /files/boot.sh")
	vm.Env = append(os.Environ(), "VM_MODULES=tun dummy")
	p.Equal(output(p, vm), `unit: active once ready, pod web: 1 of 1 app ready
unit: /system.slice/system-podinit.slice/podinit@web.service/podinit-web-ID/app-a 33554432
reload: 1 app runs on
stray TERM: restarted
systemctl stop: inactive success
podinit stop: inactive success
job: inactive success
failing unit: failed exit-code 3
own unit: client db
own unit that has exited: 209715200, client db
system: status pod talk: 1 of 2 apps ready; web: stopped on request of uid 0
system: reload starts db 0 and web 1 times, and web says new
system: a bad manifest fails the reload, and the unit is active
system: journal 6 db ready, 4 db warns, 3 db breaks, 6 web old, 6 web old, 6 web new
system: ends as pod talk failed (exit 7): db exited with code 7, and exitPolicy is onAnyFailure
system: report 3 podinit pod talk failed (exit 7): db exited with code 7, and exitPolicy is onAnyFailure
slice: /pods.slice/podinit-N-ID.scope/podinit-web-ID/app-a 33554432
scope: outlives its launcher and a reload, 33554432, max tasks
scope: weighs as its pod, 174 174
resume: active, /pods.slice/podinit-N-ID.scope/podinit-web-ID/app-a 33554432
scope: gone with the pod
caller: /jobs.slice/jobs-ci.slice/podinit-callerN-ID.scope 209715200 90000 100000 300 0
caller stopped: client db, client db
caller killed: client db
caller's memory: 137
user with no manager: cannot be enforced
user's caller's slice: 137
user's caller stopped: client db
user: /system.slice/user@1000.service/app.slice/podinit-N-ID.scope/podinit-web-ID/app-a 33554432
user's stop: inactive
user: status pod talk: 1 of 2 apps ready; web: stopped on request of the pod's owner
user: reload starts db 0 and web 1 times, and web says new
user: a bad manifest fails the reload, and the unit is active
user: journal 6 db ready, 4 db warns, 3 db breaks, 6 web old, 6 web old, 6 web new
user: ends as pod talk failed (exit 7): db exited with code 7, and exitPolicy is onAnyFailure
user: report 3 podinit pod talk failed (exit 7): db exited with code 7, and exitPolicy is onAnyFailure
claim with no home: kept in /tmp/podinit-1000
piped rules: forbidden by the operator's
strays: 0 0
apply: podinit: to have workloads come back after a reboot, run 'systemctl enable podinit-resume.service'
apply: deployment/off-deployment created
no linger: end at logout
user's resume: active, 1 scope
linger: lingering
powering off
off-delegated: client db online
off-deployment: client db online
off-detached: client db online
off-foreground: client db online
off-path: client db online
off-user: client db
after the boot: workload/off-deployment pod/off-delegated pod/off-detached pod/off-path
`)
}
