package workload

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

// claimingPod is a pod that runs script, with the test's directory v at /v and the claim `data` at /data.
func claimingPod(script string) string {
	return fmt.Sprintf(`
volumes: [{name: v, hostPath: {path: v}}, {name: data, %s}]
apps:
- {name: main, rootfs: fs, volumeMounts: [{name: v, mountPath: /v}, {name: data, mountPath: /data}],
   command: [sh, -c, %q], %s}`, claim, strings.ReplaceAll(script, "IDLE", "while :; do sleep 0.05; done"), readyByFile)
}

func withoutClaim(manifest string) string { return strings.Replace(manifest, claim, "emptyDir: {}", 1) }

// detach runs a pod or a workload beside the subject, from a file that it then deletes, and returns its name.
func (s subject) detach(t *testing.T, suffix, manifest string, flags ...string) string {
	t.Helper()
	name := s.Name + "-" + suffix
	t.Cleanup(func() { _ = s.Command("rm", "--force", name).Run() })
	s.Write("other.yaml", manifest)
	s.Do(0, append([]string{"run", "-d", "other.yaml", "--name", name}, flags...)...)
	s.Must(os.Remove(s.Path("other.yaml")))
	return name
}

func (s subject) awaitReady(names ...string) {
	for _, name := range names {
		s.Do(0, "wait", "--for", "ready", "--timeout", "1m", name)
	}
}

// signalAll signals the processes, and waits for them to end.
func (s subject) signalAll(signal syscall.Signal, pids map[string]int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
	}
	for name, pid := range pids {
		s.Await(name+" to end", func() bool {
			// A process has closed its files once only its first thread is left, as a zombie.
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			return len(threads) <= 1 && len(command) == 0
		})
	}
}

func (s subject) parents() map[string]int {
	parents := map[string]int{}
	for _, pid := range s.Parents() {
		parents[fmt.Sprint("parent ", pid)] = pid
	}
	return parents
}

// reboot ends every process under the state root: with SIGTERM as systemd's shutdown does, or with SIGKILL
// as a power cut does. What is stored then names another boot.
func (s subject) reboot(signal syscall.Signal) {
	if signal == syscall.SIGKILL {
		s.KillNamespaces()
	}
	s.signalAll(signal, s.parents())
	s.signalAll(signal, s.inits())
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	s.Must(err)
	for _, pattern := range []string{"pods/*/record/resume.json", "workloads/*/progress.json"} {
		names, _ := filepath.Glob(s.Path("state/" + pattern))
		for _, name := range names {
			text, err := os.ReadFile(name)
			earlier := strings.ReplaceAll(string(text), strings.TrimSpace(string(boot)), "earlier")
			s.Must(err, os.WriteFile(name, []byte(earlier), 0o600))
		}
	}
}

// holding lists the files under the state root that have the text, with their modes.
func (s subject) holding(text string) (found []string) {
	_ = filepath.WalkDir(s.Path("state"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil
		}
		content, _ := os.ReadFile(path)
		if info, err := entry.Info(); err == nil && strings.Contains(string(content), text) {
			found = append(found, fmt.Sprintf("%s %o", entry.Name(), info.Mode().Perm()))
		}
		return nil
	})
	return found
}

func TestAStoppedPodStartsWithItsFilesAndFlags(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	const script = `echo run >>/data/runs; wc -l </data/runs >/v/runs; K_REVISION=$WORD exec payload serve`
	manifest := strings.Replace(claimingPod(script), readyByFile,
		"readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 0.05}", 1)
	name := s.detach(t, "a", manifest, "-e", "WORD=hunter2", "-p", address+":8080", "--result", "result")
	s.awaitReady(name)
	s.Do(0, "stop", name)
	s.Equal(s.Do(0, "resume"), "")

	// A start that fails loses nothing.
	listener, err := net.Listen("tcp", address)
	s.Must(err)
	s.Contains(s.Do(125, "start", name), "start pod/"+name, "is in use by another program")
	s.Must(listener.Close())

	elsewhere := s.Command("--root", s.Path("state"), "start", name)
	elsewhere.Dir = "/"
	out, err := elsewhere.CombinedOutput()
	s.Equal(fmt.Sprint(string(out), err), "<nil>")
	s.awaitReady(name)
	s.Equal(s.fetch(address)+" "+s.Read("v/runs")+s.Read("result"), "hunter2 2\n")
	s.Do(0, "start", name)
	s.Do(0, "stop", name)
	s.Contains(s.Read("result"), `"stopRequested": true`)

	s.Equal(fmt.Sprint(s.holding("hunter2")), "[stopped.json 600]")
	s.Equal(s.Do(0, "gc"), name+"\n")
	s.Equal(fmt.Sprint(s.holding("hunter2")), "[]")
}

func TestACommandStartsAgainUnderTheRulesThatItHad(t *testing.T) {
	s := newSubject(t, "")
	name := s.Name + "-a"
	run := s.Command("run", "-d", "--isolation", "pod", "--name", name, "--config", "/dev/stdin", "--", "seq", "99999")
	run.Stdin = strings.NewReader("records: {maxAppLogBytes: 64Ki}")
	s.Must(run.Run())
	s.Do(0, "wait", name)
	s.Do(0, "start", name)
	s.Do(0, "wait", name)
	s.Equal(s.Do(0, "logs", "--previous", "--tail", "1", name), "99999\n")
	if logs := s.Do(0, "logs", name); len(logs) > 64<<10 || !strings.HasSuffix(logs, "\n99999\n") {
		t.Errorf("the second run has %d bytes of logs", len(logs))
	}
}

func TestWhatIsStoppedKeepsItsImages(t *testing.T) {
	s := newSubject(t, "")
	store := func(content string) {
		tags := imagetest.Tags{"localhost/app:1": imagetest.Of(imagetest.Tar("file=" + content))}
		tags.Layout().Write(s.Path(content))
		s.Do(0, "image", "import", "oci:"+content)
	}
	fromImage := strings.NewReplacer(
		"rootfs: fs", "image: localhost/app:1",
		"volumes: [", "volumes: [{name: bin, hostPath: {path: fs/bin}}, ",
		"volumeMounts: [", "volumeMounts: [{name: bin, mountPath: /bin}, ").Replace
	const script = "cat /file >>/v/seen; " + idler
	store("one")
	pod := s.detach(t, "a", fromImage(withoutClaim(claimingPod(script))))
	s.awaitReady(pod)
	store("two")
	s.apply(0, fromImage(deployment("replicas: 1", template(script, "", readyByFile))), "--wait")
	s.Do(0, "stop", pod, s.Name)
	s.Contains(s.Do(125, "image", "rm", "localhost/app:1"), "is in use by workload "+s.Name)
	store("three")
	s.Do(0, "image", "prune", "--all")
	for _, name := range []string{pod, s.Name} {
		s.Do(0, "start", name)
		s.awaitReady(name)
	}
	s.Equal(s.Read("v/seen"), "onetwoonetwo")
	s.Do(0, "stop", pod)
	s.Contains(s.Do(125, append([]string{"image", "rm"}, strings.Fields(s.Do(0, "image", "ls", "-q"))...)...),
		"is in use by pod "+pod)
	s.Do(0, "rm", "--force", pod, s.Name)
	s.Do(0, "image", "prune")
	s.Equal(s.Do(0, "image", "ls", "-q"), "")
}

func TestAStoppedWorkloadStartsWithItsPortsAndHistory(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, server("replicas: 1", "one"), "--wait", "-p", address+":8080")
	s.apply(0, server("replicas: 1", "two"), "--wait")
	s.Do(0, "scale", s.Name, "2")
	s.Do(0, "stop", s.Name)
	s.Equal(s.Do(0, "resume"), "")
	s.Contains(s.Do(125, "scale", s.Name, "3"), "`podinit start "+s.Name+"` brings it back")

	listener, err := net.Listen("tcp", address)
	s.Must(err)
	s.Contains(s.Do(125, "start", s.Name), "cannot open "+address)
	s.Must(listener.Close())
	s.awaitWhy("is available: revision 2: 2 of 2 updated")
	s.Equal(s.Do(0, "start", "deployment/"+s.Name)+s.fetch(address), "two")
	s.Do(0, "rollout", "undo", "--wait", s.Name)
	s.Equal(s.fetch(address), "one")
	s.Contains(s.Do(0, "events", s.Name), "created", "finished", "resumed")
}

func TestAStoppedJobGoesOnWhereItWas(t *testing.T) {
	const script = `echo $JOB_COMPLETION_INDEX >>/v/started; trap 'exit 1' TERM
until [ $JOB_COMPLETION_INDEX = 0 -o -e /v/go ]; do sleep 0.05; done`
	s := newSubject(t, "")
	s.apply(0, job("completions: 2; completionMode: Indexed; backoffLimit: 0", template(script, never, "")))
	s.awaitStarts(2)
	s.Do(0, "stop", s.Name)
	s.Write("v/go", "")
	s.Do(0, "start", s.Name)
	s.Do(0, "wait", s.Name)
	s.Equal(s.Read("v/started")+tally(s.job()), "0\n1\n1\nComplete CompletionsReached: 2 succeeded [0,1], 0 failed")
	s.Contains(s.Do(125, "start", s.Name), "it has run its course")
}

func TestAStoppedCronJobStartsItsScheduleAndNoJob(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, cronJob(yearly, "", "true"))
	s.Do(0, "stop", s.Name)
	s.Equal(s.Do(0, "start", "cronjob/"+s.Name), "")
	s.Contains(s.Do(0, "why", s.Name), "is suspended: 0 active")
	s.Contains(s.Do(0, "start", "cronjob/"+s.Name), "started job")
}

func TestWhatRanInTheForegroundDoesNotStartAgain(t *testing.T) {
	s := newSubject(t, idlers("replicas: 1", "one"))
	s.Keep().Start()
	s.Await("the workload", func() bool { return s.Command("wait", "--for", "ready", s.Name).Run() == nil })
	s.Signal(syscall.SIGTERM)
	s.Wait()
	s.Write("lone.yaml", withoutClaim(claimingPod("true")))
	s.Do(0, "run", "lone.yaml", "--name", s.Name+"-a")
	s.Equal(s.Do(0, "resume"), "")
	s.Contains(s.Do(125, "start", s.Name, s.Name+"-a"),
		"start workload/"+s.Name+": it ran in the foreground", "its manifest and flags were not kept")
}

func TestResumeBringsBackWhatWasRunning(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"shutdown": syscall.SIGTERM, "power cut": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t, "")
			address := s.freeAddress()
			s.apply(0, server("replicas: 1", "one"), "--wait", "-p", address+":8080")
			s.apply(0, server("replicas: 1", "two"), "--wait")
			set := s.detach(t, "set", statefulSet("replicas: 1", member("a")))
			pod := s.detach(t, "pod", claimingPod("echo run >>/data/runs; "+idler))
			idle := withoutClaim(claimingPod(idler))
			stopped, removed := s.detach(t, "stopped", idle), s.detach(t, "removed", idle, "--rm")
			stoppedSet := s.detach(t, "stopped-set", idlers("replicas: 0", ""))
			ended := s.detach(t, "ended", withoutClaim(claimingPod("true")))
			s.awaitReady(set, pod, stopped, removed)
			s.Do(0, "wait", ended)
			s.Do(0, "stop", stopped, stoppedSet)
			s.Equal(s.Do(0, "resume"), "")

			resumed := fmt.Sprintf("workload/%s resumed\nworkload/%s resumed\npod/%s resumed\n", s.Name, set, pod)
			for round := 2; round <= 3; round++ {
				s.reboot(signal)
				if round == 3 {
					s.Contains(s.Do(0, "gc"), stopped+"\n", stoppedSet+"\n", ended+"\n")
				}
				s.Equal(s.Do(0, "resume"), resumed)
				s.Equal(s.Do(0, "resume"), "")
				s.awaitReady(s.Name, set, pod)
				s.Equal(s.fetch(address), "two")
				s.Equal(s.Do(0, "exec", pod, "--", "cat", "/data/runs"), strings.Repeat("run\n", round))
				s.Equal(s.Do(0, "exec", set+"-0", "--", "cat", "/data/runs"), strings.Repeat(set+"-0\n", round))
			}
			s.Do(0, "rollout", "undo", "--wait", s.Name)
			s.Equal(s.fetch(address), "one")

			// A stop counts even if it comes while they are down, and starts no pod.
			s.reboot(signal)
			s.Do(0, "stop", s.Name, set, pod)
			s.Equal(fmt.Sprint(strings.Count(s.Do(0, "events", set, "-o", "json"), `"started"`)), "3")
			s.Equal(s.Do(0, "resume"), "")
		})
	}
}

func TestResumeStartsNoSecondWriterAndGoesOn(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, deployment("replicas: 1", strings.Replace(writer("", claim, ""), "until rm", "until : rm", 1)), "--wait")
	first := s.detach(t, "a", strings.Replace(claimingPod(idler), "claimName: data", "claimName: other", 1))
	last := s.detach(t, "b", withoutClaim(claimingPod(idler)))
	s.awaitReady(first, last)
	s.reboot(syscall.SIGTERM)
	holders := []string{
		s.detach(t, "x", claimingPod(idler)),
		s.detach(t, "y", strings.Replace(claimingPod(idler), "claimName: data", "claimName: other", 1)),
	}
	s.Contains(s.Do(125, "resume"),
		"start workload/"+s.Name+": claim data is being written by pod/"+holders[0],
		"start pod/"+first+": claim other is being written by pod/"+holders[1],
		"pod/"+last+" resumed", "2 of 3 failed: workload/"+s.Name+", pod/"+first)
	s.Equal(s.Read("v/log"), "+-")
	s.Do(0, append([]string{"stop"}, holders...)...)
	s.Equal(s.Do(0, "resume"), "workload/"+s.Name+" resumed\npod/"+first+" resumed\n")
}

func TestRacingResumesStartEachOnce(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 1", ""), "--wait")
	s.awaitReady(s.detach(t, "a", claimingPod(idler)))
	s.reboot(syscall.SIGTERM)
	const racers = 4
	outputs := make(chan string, racers)
	for range racers {
		go func() {
			out, err := s.Command("resume").CombinedOutput()
			outputs <- fmt.Sprint(string(out), err)
		}()
	}
	var all string
	for range racers {
		all += <-outputs
	}
	if strings.Count(all, " resumed\n") != 2 || strings.Count(all, "<nil>") != racers {
		t.Errorf("they printed %q", all)
	}
}

func TestApplyAfterAShutdownKeepsTheHistory(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, server("replicas: 1", "one"), "--wait", "--grace", "1", "-p", address+":8080")
	s.reboot(syscall.SIGTERM)
	s.Contains(s.apply(0, server("replicas: 1", "two"), "--wait", "--grace", "1"), "revision 2")
	s.Equal(s.fetch(address), "two")
}

func TestTheLimitOnEndedPodsSparesWhatWasInterrupted(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 0", ""))
	pod := s.detach(t, "a", claimingPod(idler))
	s.awaitReady(pod)
	s.reboot(syscall.SIGTERM)
	s.Write("one.yaml", "records: {maxEndedPods: 1}")
	s.Write("job.yaml", job("", template("true", never, "")))
	s.Do(0, "run", "job.yaml", "--name", s.Name+"-job", "--config", "one.yaml")
	s.Equal(s.Do(0, "resume"), "workload/"+s.Name+" resumed\npod/"+pod+" resumed\n")
}

func TestASavedPodThatCannotBeReadIsNamed(t *testing.T) {
	s := newSubject(t, "")
	pod := s.detach(t, "a", claimingPod(idler))
	s.awaitReady(pod)
	s.reboot(syscall.SIGKILL)
	file := "state/pods/" + pod + "/record/resume.json"
	s.Write(file, `{"version": 2}`)
	s.Contains(s.Do(125, "resume"), "start pod/"+pod, "was made by a newer podinit")
	s.Write(file, "")
	s.Contains(s.Do(125, "resume"), "start pod/"+pod, "is damaged")
}

func TestStartAndResumeWithoutRoot(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Equipped,
		"TestAStoppedPodStartsWithItsFilesAndFlags", "TestWhatIsStoppedKeepsItsImages",
		"TestResumeBringsBackWhatWasRunning", "TestResumeStartsNoSecondWriterAndGoesOn")
}
