package conformance

import (
	"regexp"
	"strings"
	"testing"

	"podinit/internal/podtest/node"
)

func TestCtr(t *testing.T) {
	t.Parallel()
	node.Sandboxed(t, func(t *testing.T) {
		node.StartContainerd(t, "", node.Busybox(t))
		runtime, verbose := "--runc-binary="+runtimePath(t), "--runc-binary="+debugging(t)
		task := func(t *testing.T, args ...string) node.Result {
			t.Helper()
			return node.Ctr(t, append([]string{"task"}, args...)...)
		}
		is := func(t *testing.T, id, status string) bool {
			return regexp.MustCompile(`(?m)^` + id + ` +\d+ +` + status).MatchString(task(t, "ls").Stdout)
		}
		runAll(t, map[string]func(*testing.T){
			"run": func(t *testing.T) {
				node.Ctr(t, "run", "--rm", runtime, busybox, "run", "sh", "-c",
					"echo $$; exit 7").Exits(7).Prints("1\n")
			},
			"terminal": func(t *testing.T) {
				// ctr insists on having a terminal itself.
				node.Run(t, "script", "-qec",
					"ctr -n k8s.io run --rm -t "+runtime+" "+busybox+" terminal sh -c 'test -t 0 && exit 4'",
					"/dev/null").Exits(4)
			},
			"cannot-start": func(t *testing.T) {
				node.Ctr(t, "run", "--rm", runtime, busybox, "absent", "missing").Exits(1).Says("missing", "not found")
			},
			"lifecycle": func(t *testing.T) {
				const id = "lifecycle"
				node.Ctr(t, "run", "--detach", verbose, busybox, id, "sleep", "999").Exits(0)
				task(t, "exec", "--exec-id=e", id, "sh", "-c", "cat /proc/1/comm; exit 5").Exits(5).Prints("sleep\n")
				task(t, "pause", id).Exits(0)
				if !is(t, id, "PAUSED") {
					t.Error("it is not paused")
				}
				task(t, "resume", id).Exits(0)
				if ps := task(t, "ps", id).Exits(0); strings.Count(ps.Stdout, "\n") != 2 {
					t.Errorf("want one process from %s", ps)
				}
				t.Run("fast-engine", func(t *testing.T) {
					needPodinit(t)
					expectFastEngine(t, taskLogs+id+"/log.json")
				})
				task(t, "kill", "--signal=KILL", id).Exits(0)
				node.Await(t, "the task's end", func() bool { return is(t, id, "STOPPED") })
				task(t, "kill", id).Exits(1).Says("process already finished")
				task(t, "rm", id).Says("137")
				node.Ctr(t, "container", "rm", id).Exits(0)
				node.Run(t, "find", "/sys/fs/cgroup", "/run/containerd/runc", "-name", id).Prints("")
			},
		})
	})
}
