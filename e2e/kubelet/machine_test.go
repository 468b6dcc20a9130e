package kubelet_test

import (
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"podinit/e2e/kubelet"
	"podinit/internal/podtest"
)

// machineScript runs each pod in /files, and prints five fields for it, each ended by a form feed.
// As on a systemd host, podinit starts in a leaf cgroup with no controllers turned on. The CPU
// controller stays on once a pod has needed it, so node-cgroup-best-effort, which shows it off, comes first.
const machineScript = `
	cd /files && mkdir -p /var/opt /sys/fs/cgroup/slice/shell && touch /etc/hosts /etc/resolv.conf &&
		echo $$ >/sys/fs/cgroup/slice/shell/cgroup.procs && sh host.sh || exit
	for file in *.yaml; do
		: >result
		./podinit run $file --root root --net private --image '*=./busybox.tar' \
			--result result --log-format json --quiet >stdout 2>stderr
		printf '%s\f' ${file%.yaml} $? "$(cat result)" "$(cat stdout)" "$(cat stderr)"
	done`

func TestPodsSeeWhatANodeGives(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "qemu-system-x86_64", "cpio", "apt-get")
	if runtime.GOARCH != "amd64" {
		podtest.Missing(t, "an x86-64 machine")
	}
	pods := slices.DeleteFunc(names(t, podsDir), func(name string) bool { return !kubelet.NeedsMachine(name) })
	files := []string{podtest.Binary(t), "testdata/host.sh", writeImages(t, t.TempDir())["localhost/busybox:1"]}
	for _, name := range pods {
		files = append(files, kubelet.File(podsDir, name))
	}
	tree := t.TempDir()
	if out, err := exec.Command("cp", append(files, tree)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := exec.Command(podtest.Project(t, "scripts/vm.sh"), tree, machineScript).Output()
	const fieldsOfPod = 5
	fields := strings.Split(strings.TrimSuffix(string(out), "\f"), "\f")
	if err != nil || len(fields) != len(pods)*fieldsOfPod {
		t.Fatalf("%v, with %d fields for %d pods\n%s", err, len(fields), len(pods), out)
	}
	for pod := range slices.Chunk(fields, fieldsOfPod) {
		t.Run(pod[0], func(t *testing.T) {
			code, err := strconv.Atoi(pod[1])
			if err != nil {
				t.Fatal(err)
			}
			check(t, pod[0], ending{code, pod[2], pod[3], pod[4]})
		})
	}
}
