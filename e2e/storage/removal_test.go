package storage

import (
	"os/exec"
	"testing"

	"podinit/internal/podtest"
)

// script runs commands in a mount namespace of their own, with $P for podinit under the pod's state root.
func script(p *podtest.Pod, binary, text string) string {
	cmd := exec.Command("unshare", "-m", "sh", "-c", `P="$0 --root state"; `+text, binary)
	cmd.Dir = p.Dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func TestNothingIsDeletedThroughAMount(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `{name: e, apps: [{name: a, rootfs: fs, command: ["true"]}]}`)
	p.Write("precious/file", "kept\n")
	out := script(p, podtest.Binary(t), `
		$P run -q pod.yaml && mkdir -p state/pods/e/volumes/v/m && mount --bind precious state/pods/e/volumes/v/m || exit
		for command in gc "rm e" "run pod.yaml"; do $P $command; echo "$command: $? $(cat precious/file)"; done
		umount state/pods/e/volumes/v/m && $P gc >/dev/null && echo "left: [$(ls state/pods)]"`)
	p.Contains(
		out,
		"volumes/v/m: something is mounted there",
		"gc: 125 kept",
		"rm e: 125 kept",
		"run pod.yaml: 125 kept",
		"left: []",
	)
}

func TestATreeDeeperThanTheDescriptorLimitIsRemoved(t *testing.T) {
	t.Parallel()
	const deepen = `mkdir t; for i in $(seq 600); do mkdir n; mv t n/; mv n t; done`
	p := podtest.New(t, `
volumes: [{name: d}]
apps: [{name: a, rootfs: fs, volumeMounts: [{name: d, mountPath: /d}], command: [sh, -c, 'cd /d; `+deepen+`; cp -r /etc /d']}]`)
	p.Wrap(`ulimit -n 256 && exec "$@"`)
	p.Start().Ends(0)
}

func TestFoldersThatPodinitDidNotMakeAreLeftAlone(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{name: a, rootfs: fs, command: ["true"]}]`)
	files := map[string]string{
		"state/pods/web/deployment.yaml": "mine",
		"state/pods/db/state.json":       `{"version": 1, "mine": true}`,
		"state/pods/cache/state.json":    "mine",
		"state/pods/file":                "mine",
	}
	for name, text := range files {
		p.Write(name, text)
	}
	for _, name := range []string{"web", "db", "cache", "file"} {
		p.Contains(p.Do(125, "run", "pod.yaml", "--name", name), "was not made by podinit", "--name")
		p.Do(125, "rm", name)
	}
	p.Do(0, "run", "pod.yaml", "--name", "ours")
	p.Equal(p.Do(0, "ps", "-q"), "ours\n")
	p.Equal(p.Do(0, "gc"), "ours\n")
	for name, text := range files {
		p.Equal(p.Read(name), text)
	}
}
