package workload

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/containerd/console"
	appsv1 "k8s.io/api/apps/v1"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
	"podinit/stage0/pods"
)

// server answers with its version, and dies at once of SIGTERM.
func server(spec, version string) string {
	return deployment(spec, template("K_REVISION="+version+" exec payload serve", "",
		"readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 0.05}"))
}

func idlers(spec, version string) string {
	return deployment(spec, template("echo "+version+"; "+idler, "", readyByFile))
}

func TestARollingUpdateUnderLoadFailsNoRequest(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, server("replicas: 3", "one"), "--wait", "-p", address+":8080")

	var clients sync.WaitGroup
	var done atomic.Bool
	var served atomic.Int64
	var mu sync.Mutex
	answers := map[string]bool{}
	note := func(answer string) {
		mu.Lock()
		defer mu.Unlock()
		answers[answer] = true
	}
	for i := range 4 {
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: i%2 == 0}}
		clients.Go(func() {
			for !done.Load() {
				// The client would repeat a GET in silence, but not a POST.
				response, err := client.Post("http://"+address, "text/plain", strings.NewReader("x"))
				if err != nil {
					note(err.Error())
					continue
				}
				body, err := io.ReadAll(response.Body)
				_ = response.Body.Close()
				note(fmt.Sprint(response.StatusCode, " ", string(body), " ", err))
				served.Add(1)
			}
		})
	}
	more := func() {
		target := served.Load() + 100
		s.Await("more requests", func() bool { return served.Load() > target })
	}
	defer done.Store(true)
	more()
	s.Contains(s.apply(0, server("replicas: 3", "two"), "--wait"), "configured: revision 2",
		"is available: revision 2: 3 of 3 updated")
	more()
	s.Equal(s.fetch(address), "two")
	s.Contains(s.Do(0, "rollout", "undo", s.Name, "--wait"), "rolled back to revision 1, which is now 3")
	s.Do(0, "scale", s.Name, "1", "--wait")
	more()
	done.Store(true)
	clients.Wait()
	s.Equal(strings.Join(slices.Sorted(maps.Keys(answers)), "\n"), "200 one <nil>\n200 two <nil>")
	s.Equal(s.fetch(address), "one")
	t.Logf("%d requests", served.Load())
}

func TestAPodIsToldToStopOnlyOnceItHasAnswered(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, server("replicas: 1", "one"), "--wait", "-p", address+":8080")
	body, sending := io.Pipe()
	defer func() { _ = sending.Close() }()
	response, err := http.Post("http://"+address+"/hold", "text/plain", body)
	s.Must(err)
	defer func() { _ = response.Body.Close() }()
	s.Do(0, "scale", s.Name, "0")
	s.Equal(fmt.Sprint(*s.deployment().TerminatingReplicas), "1")
	s.Equal(s.Do(0, "logs", s.Name), "")
	_, err = io.WriteString(sending, "still there")
	s.Must(err, sending.Close())
	echo, err := io.ReadAll(response.Body)
	s.Equal(fmt.Sprint(string(echo), " ", err), "still there <nil>")
	s.Await("the pod to end", func() bool { return *s.deployment().TerminatingReplicas == 0 })
}

// Each pod logs its start and its end, and once told to stop lingers until /v/go exists.
func TestPeakOfLivePods(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		spec string
		// held is what the rollout comes to while no pod ends.
		held string
		peak int
	}{
		{"strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}; podReplacementPolicy: TerminationStarted",
			"3 replicas, 3 available, 3 terminating", 6},
		{"strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}; podReplacementPolicy: TerminationComplete",
			"3 replicas, 3 available, 1 terminating", 4},
		{"strategy: {type: Recreate}; podReplacementPolicy: TerminationStarted",
			"3 replicas, 3 available, 3 terminating", 6},
		{"strategy: {type: Recreate}", "0 replicas, 0 available, 3 terminating", 3},
	} {
		t.Run(fmt.Sprint(row.peak), func(t *testing.T) {
			s := newSubject(t, "")
			manifest := func(version string) string {
				return deployment("replicas: 3; "+row.spec, template(": "+version+
					`; trap 'until [ -e /v/go ]; do sleep 0.05; done; echo - >> /v/log; exit' TERM; echo + >> /v/log; touch /ready; IDLE`, "terminationGracePeriodSeconds: 300,", readyByFile))
			}
			s.apply(0, manifest("one"), "--wait")
			s.apply(0, manifest("two"))
			s.Await(row.held, func() bool {
				status := s.deployment()
				return fmt.Sprintf("%d replicas, %d available, %d terminating", status.Replicas,
					status.AvailableReplicas, *status.TerminatingReplicas) == row.held
			})
			s.Write("v/go", "")
			s.Do(0, "rollout", "status", s.Name)
			live, peak := 0, 0
			for line := range strings.Lines(s.Read("v/log")) {
				live += map[string]int{"+\n": 1, "-\n": -1}[line]
				peak = max(peak, live)
			}
			s.Equal(fmt.Sprint(peak), fmt.Sprint(row.peak))
		})
	}
}

func TestARevisionThatIsNeverReadyLeavesTheOldOneServing(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, server("replicas: 2", "one"), "--wait", "-p", address+":8080")
	s.apply(0, deployment("replicas: 2; progressDeadlineSeconds: 1",
		template("echo no database >&2; exit 3", "", readyByFile)))
	s.Contains(s.Do(1, "rollout", "status", s.Name), "has made no progress for 1s (ProgressDeadlineExceeded)")
	s.Await("the cause", func() bool { return strings.Contains(s.Do(0, "why", s.Name), "no database") })
	s.Equal(s.fetch(address), "one")
	status := s.deployment()
	s.Equal(fmt.Sprint(status.AvailableReplicas, " ", status.Conditions[1].Reason), "2 ProgressDeadlineExceeded")
	s.Contains(s.Do(0, "ps"), "Stalled")
	s.Do(0, "rollout", "undo", s.Name)
	s.Do(0, "wait", "--for", "ready", s.Name)
	s.Contains(s.Do(125, "rollout", "undo", "--to-revision", "7", s.Name), "has no revision 7; it has 2, 3")
}

// A slow machine can only lengthen the wait.
func TestAPodWithNoProbeRunsASecondBeforeAnOldOneIsStopped(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 1", "one"), "--wait")
	s.apply(0, deployment("strategy: {type: RollingUpdate}", template(idler, "", "")), "--wait")
	last := map[string]time.Time{}
	for line := range strings.Lines(s.Do(0, "events", s.Name, "-o", "json")) {
		var e struct {
			Type string
			Time time.Time
		}
		s.Must(json.Unmarshal([]byte(line), &e))
		last[e.Type] = e.Time
	}
	if waited := last["stopping"].Sub(last["started"]); waited < time.Second {
		s.Fatalf("the old pod was stopped after %v", waited)
	}
}

func TestBadInputLeavesTheWorkloadUntouched(t *testing.T) {
	s := newSubject(t, "")
	good := idlers("replicas: 1", "one")
	s.apply(0, good, "--wait")
	before := s.inits()
	s.Write("strict.yaml", "allow: {hostPaths: false}")
	for manifest, want := range map[string]string{
		strings.Replace(good, "app: a", "app: b",
			1): `pod.yaml:4:33: spec.selector.matchLabels.app: does not match the template, whose label is "a"`,
		strings.ReplaceAll(good, "app: a",
			"app: b"): "pod.yaml:4:3: spec.selector: cannot change",
		idlers("strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0}}",
			"two"): "pod.yaml:5:59: spec.strategy.rollingUpdate.maxUnavailable: cannot be 0",
		deployment("replicas: 1", template("true", never,
			"")): "spec.template.spec.restartPolicy: must be Always",
		job("completions: 1", template("true", never,
			"")): "pod.yaml:2:7: kind: cannot change",
		"{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: anything}]}}": "has that name",
	} {
		s.Contains(s.apply(125, manifest), want)
	}
	s.Contains(s.apply(125, idlers("replicas: 1", "two"), "--config", "strict.yaml"),
		"forbidden by the operator's allow.hostPaths")
	s.Contains(s.apply(125, good, "--hold", "--timeout", "5"), "--hold: cannot be used with a Deployment",
		"--timeout: cannot")
	s.Contains(s.Do(125, "scale", s.Name, "1001"), "from 0 to 1000")
	s.Contains(s.Do(125, "rm", s.Name), "is running")
	s.Contains(s.Do(125, "run", "pod.yaml", "--name", s.Name), "is already running; `podinit apply` changes it")
	s.Write("plain.yaml", "apps: [{name: a, rootfs: fs, command: ['true']}]")
	s.Contains(s.Do(125, "run", "plain.yaml", "--name", s.Name), "a workload named "+s.Name+" is already running")

	s.Contains(s.apply(0, "# A comment is no change.\n"+good), "unchanged")
	s.Equal(fmt.Sprint(s.inits(), s.deployment().ObservedGeneration), fmt.Sprint(before, 1))
}

func TestScaleAndRolloutTakeKubectlsWords(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("paused: true", "one"))
	words := func(line string) []string { return strings.Fields(strings.ReplaceAll(line, "NAME", s.Name)) }
	for i, line := range []string{"NAME --replicas 0", "--replicas=1 deploy/NAME", "deployment NAME --replicas 2",
		"deployment.apps/NAME 3", "deploy NAME 4"} {
		s.Equal(s.Do(0, words("scale "+line)...), fmt.Sprintf("deployment/%s scaled to %d\n", s.Name, i))
	}
	s.Contains(s.Do(0, words("rollout history deployment NAME")...), "REVISION")
	for line, want := range map[string]string{
		"":                    "usage: podinit scale WORKLOAD N",
		"NAME":                "usage: podinit scale WORKLOAD N",
		"NAME 1 --replicas 2": "usage: podinit scale WORKLOAD N",
		"NAME --replicas -1":  `"-1" is not a count`,
		"job NAME 1":          "there is no workload or pod",
	} {
		s.Contains(s.Do(125, words("scale "+line)...), want)
	}
}

func TestTheOperatorsFileBindsEachRevisionAndPod(t *testing.T) {
	s := newSubject(t, "")
	s.Write("config.yaml", "")
	s.apply(0, deployment("minReadySeconds: 0", template(idler, "",
		"securityContext: {capabilities: {add: [NET_ADMIN]}}")), "--config", "config.yaml", "--wait")
	s.Write("config.yaml", "allow: {addedCapabilities: false}")
	s.Contains(s.Do(1, "scale", s.Name, "2", "--wait"), "cannot set up its pods",
		"forbidden by the operator's allow.addedCapabilities")
	s.Await("the back-off", func() bool { return strings.Count(s.Do(0, "events", s.Name), "exited") >= 2 })
	s.Write("config.yaml", "")
	s.Contains(s.Do(0, "apply", "pod.yaml", "--name", s.Name, "--wait"), "unchanged", "2 available")
	s.Write("config.yaml", "allow: {addedCapabilities: false}")
	s.apply(0, idlers("replicas: 1", "two"), "--wait")
	s.Contains(s.Do(125, "rollout", "undo", s.Name), "forbidden by the operator's allow.addedCapabilities")
}

func TestAnImageIsLeasedWhileARevisionNeedsIt(t *testing.T) {
	s := newSubject(t, "")
	for _, name := range []string{"one", "two"} {
		imagetest.Tags{"localhost/" + name +
			":1": imagetest.Of(imagetest.Tar("file=" + name))}.Layout().Write(s.Path(name))
		s.Do(0, "image", "import", "oci:"+name)
	}
	manifest := func(history, image string) string {
		return strings.Replace(idlers("replicas: 0; revisionHistoryLimit: "+history, ""), "rootfs: fs",
			"imagePullPolicy: Never, image: localhost/"+image+":1", 1)
	}
	s.apply(0, manifest("1", "one"))
	s.apply(0, manifest("1", "two"))
	s.KillController()
	s.Do(0, "status", s.Name)
	s.Contains(s.Do(125, "image", "rm", "localhost/one:1"), "in use")
	s.apply(0, manifest("0", "two"))
	s.Do(0, "image", "rm", "localhost/one:1")
	s.Contains(s.Do(125, "image", "rm", "localhost/two:1"), "in use")
}

func TestAPortThatIsTakenChangesNothing(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, server("replicas: 1", "one"), "--wait", "-p", address+":8080")
	s.Contains(s.Do(125, "run", "-d", "pod.yaml", "--name", "other", "-p", address+":80"),
		"is in use by deployment/"+s.Name)
	if s.Exists("state/workloads/other") {
		s.Fatalf("the refused workload left its directory")
	}
}

func TestTheNextChangeAdoptsThePodsOfAKilledControllerAndParent(t *testing.T) {
	s := newSubject(t, "")
	address := s.freeAddress()
	s.apply(0, server("replicas: 3", "one"), "--wait", "-p", address+":8080")
	before := s.inits()
	s.Equal(fmt.Sprint(len(before)), "3")
	s.KillNamespaces()
	s.Contains(s.Do(0, "ps"), "Interrupted")
	for _, report := range []string{"status", "why"} {
		s.Contains(s.Do(0, report, s.Name), "`podinit resume` brings it back")
	}
	s.Contains(s.Do(125, "wait", s.Name), "`podinit resume` brings it back")
	s.Do(0, "logs", s.Name)
	s.Equal(fmt.Sprint(s.Parents(), s.Controllers()), "[] []")
	stray := "state/workloads/" + s.Name + "/templates/unlisted"
	s.Write(stray, "a secret")
	s.Do(0, "scale", s.Name, "3")
	s.Equal(fmt.Sprint(s.deployment().AvailableReplicas, s.inits(), s.Exists(stray)), fmt.Sprint(3, before, false))
	s.Equal(s.fetch(address), "one")

	// One pod dies unseen, and the controller is killed in the middle of a rollout.
	s.KillNamespaces()
	s.Must(syscall.Kill(slices.Collect(maps.Values(before))[0], syscall.SIGKILL))
	s.apply(0, server("replicas: 3", "two"))
	s.KillController()
	s.Do(0, "rollout", "status", s.Name)
	s.Await("just three pods", func() bool { return len(s.inits()) == 3 && *s.deployment().TerminatingReplicas == 0 })
	s.Equal(s.fetch(address), "two")
	s.Contains(s.Do(0, "events", s.Name), "adopted", "it left no result")
	s.KillNamespaces()
	s.Do(0, "stop", s.Name)
	s.Equal(fmt.Sprint(s.inits()), "map[]")
}

func TestForcedRemovalKillsAPodThatDoesNotAnswer(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 2", "one"), "--wait")
	s.Must(syscall.Kill(slices.Collect(maps.Values(s.inits()))[0], syscall.SIGSTOP))
	s.Do(0, "rm", "--force", s.Name)
	s.Equal(fmt.Sprint(s.inits(), s.Remains()), "map[] []")
}

func TestAControllerHoldsNoDescriptorOfItsCaller(t *testing.T) {
	s := newSubject(t, idlers("replicas: 0", "one"))
	s.Contains(s.Do(125, "run", "-d", "pod.yaml", "--name", s.Name, "--result", "/dev/fd/3"),
		"--result: a detached workload inherits no descriptor")
	out, in, err := os.Pipe()
	s.Must(err)
	defer func() { _ = out.Close() }()
	apply := s.Command("apply", "pod.yaml", "--name", s.Name)
	apply.ExtraFiles = []*os.File{in}
	s.Must(apply.Run(), in.Close(), out.SetReadDeadline(time.Now().Add(podtest.Timeout)))
	_, err = io.ReadAll(out)
	s.Must(err)
}

func TestStoredStateIsPrivateAndVersioned(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 0", "one"))
	dir := "state/workloads/" + s.Name
	for name, want := range map[string]os.FileMode{dir: 0o700, dir + "/desired.json": 0o600,
		dir + "/templates": 0o700} {
		info, err := os.Stat(s.Path(name))
		s.Must(err)
		s.Equal(info.Mode().Perm().String(), want.String())
	}
	s.KillNamespaces()
	s.Must(os.Chmod(s.Path("state/workloads"), 0o777))
	s.Contains(s.Do(125, "status", s.Name), "belongs to another user, or is open to all")
	s.Must(os.Chmod(s.Path("state/workloads"), 0o700))
	stored := s.Read(dir + "/desired.json")
	s.Write(dir+"/desired.json", strings.Replace(stored, `"version":1`, `"version":2`, 1))
	s.Contains(s.Do(125, "status", s.Name), "made by a newer podinit")
	s.Contains(s.Do(125, "rm", "--force", s.Name), "made by a newer podinit")
	s.Write(dir+"/desired.json", stored[:len(stored)/2])
	s.Contains(s.Do(125, "scale", s.Name, "1"), "is damaged")
	s.Do(0, "rm", s.Name)
}

func TestAPodCannotAskTheController(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, idlers("replicas: 0", "one"))
	inside := s.Command("scale", s.Name, "1")
	inside.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	out, _ := inside.CombinedOutput()
	s.Contains(string(out), "only the workload's owner may ask, from outside its pods")
}

func TestASecretThatChangesIsRolledOutAndHistoryIsBounded(t *testing.T) {
	s := newSubject(t, "")
	manifest := func(replicas, token string) string {
		return deployment(replicas+"revisionHistoryLimit: 1", template(
			"echo $TOKEN $POD $HOSTNAME; "+idler,
			"",
			readyByFile+", envFrom: [{secretRef: {name: s}}], env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]",
		)) +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {TOKEN: " + token + "}}"
	}
	s.apply(0, manifest("replicas: 2; ", "first"), "--wait")
	s.apply(0, manifest("", "second"), "--wait")
	s.Contains(s.apply(0, manifest("", "third"), "--wait"), "revision 3: 2 of 2 updated")
	s.Await("the old pods to end", func() bool { return *s.deployment().TerminatingReplicas == 0 })
	for name := range s.inits() {
		s.Contains(s.Do(0, "logs", s.Name), name+"/main | third "+name+" "+name+"\n")
	}
	history := s.Do(0, "rollout", "history", s.Name)
	s.Equal(fmt.Sprint(strings.Count(history, "\n"), strings.Contains(history, "\n1 ")), "3 false")
	if shown := s.Do(0, "status", "-o", "json") + s.Do(0, "events") +
		s.Do(0, "plan", "pod.yaml"); strings.Contains(shown, "third") {
		s.Fatalf("the secret is shown in %s", shown)
	}
	s.Equal(s.Do(0, "__complete", "scale", "--root", "state", ""), s.Name+"\n")
}

func TestAReplicaSetReplacesAPodThatIsStopped(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, strings.Replace(idlers("replicas: 1", "one"), "Deployment", "ReplicaSet", 1), "--wait")
	first := slices.Collect(maps.Keys(s.inits()))[0]
	s.Contains(s.apply(0, strings.Replace(idlers("replicas: 1", "two"), "Deployment", "ReplicaSet", 1), "--wait"),
		"1 of 1 updated")
	s.Equal(s.Do(0, "logs", s.Name), first+"/main | one\n")
	s.Do(0, "stop", first)
	s.Await("its replacement", func() bool {
		return strictly[appsv1.ReplicaSet](s,
			s.Do(0, "status", "replicaset/"+s.Name, "-o", "json")).Status.AvailableReplicas == 1
	})
	s.Contains(s.Do(0, "logs", s.Name, "--tail", "1"), "/main | two\n")
}

func TestAnAttachedDeploymentPrintsAllLogsAndStopsOnCtrlC(t *testing.T) {
	s := newSubject(t, deployment("replicas: 2", template(`trap 'echo bye' TERM; echo hi; touch /ready; IDLE`,
		"terminationGracePeriodSeconds: 300,", readyByFile)))
	s.Start().Await("the rollout", func() bool { return strings.Contains(s.Stderr(), "is available") })
	pods := s.inits()
	s.Signal(syscall.SIGINT)
	s.Await("the apps to be told", func() bool { return strings.Count(s.Stdout(), "bye") == 2 })
	s.Signal(syscall.SIGINT)
	s.Ends(0)
	for name := range pods {
		s.Contains(s.Stdout(), name+" | hi\n", name+" | bye\n")
	}
	s.Equal(fmt.Sprint(strictly[appsv1.Deployment](s, s.Read("result")).Status.Replicas), "0")
	s.Equal(fmt.Sprint(len(s.Events("started")), len(s.Events("exited")), len(s.Events("finished"))), "2 2 1")
}

func TestThePodsOfAnAttachedWorkloadEndWithIt(t *testing.T) {
	s := newSubject(t, idlers("replicas: 2", "one"))
	s.Keep().Start().Await("the rollout", func() bool { return strings.Contains(s.Stderr(), "is available") })
	s.Signal(syscall.SIGKILL)
	s.Wait()
	s.Await("its end", func() bool { return strings.Contains(s.Do(0, "status", s.Name), "is stopped: its launcher died") })
	s.Equal(fmt.Sprint(s.inits()), "map[]")
}

func TestWhatAKilledLauncherLeavesIsRemoved(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"gc", "rm", "run"} {
		t.Run(verb, func(t *testing.T) {
			s := newSubject(t, idlers("replicas: 1", "one"))
			s.Keep().Start().Await("the rollout", func() bool { return strings.Contains(s.Stderr(), "is available") })
			pod := pods.Find(s.Path("state"), slices.Collect(maps.Keys(s.inits()))[0])
			s.Signal(syscall.SIGKILL)
			s.Wait()
			pod.AwaitEnd()
			s.Write("plain.yaml", "apps: [{name: a, rootfs: fs, command: ['true']}]")
			s.Do(0, map[string][]string{"gc": {"gc"}, "rm": {"rm", s.Name},
				"run": {"run", "--rm", "plain.yaml", "--name", s.Name}}[verb]...)
			s.Equal(fmt.Sprint(s.Exists("state/workloads/"+s.Name), s.Remains()), "false []")
		})
	}
}

func TestProgressIsOneLineOnATerminal(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, deployment("replicas: 2", template("until [ -e /v/go ]; do sleep 0.05; done; "+idler, "", readyByFile)))
	s.Do(124, "rollout", "status", s.Name, "--timeout", "0")
	master, name, err := console.NewPty()
	s.Must(err)
	defer func() { _ = master.Close() }()
	terminal, err := os.OpenFile(name, os.O_RDWR|syscall.O_NOCTTY, 0)
	status := s.Command("rollout", "status", s.Name)
	status.Stdout, status.Env = terminal, append(os.Environ(), "TERM=xterm")
	s.Must(err, status.Start(), terminal.Close())
	first := make([]byte, 1)
	_, err = master.Read(first)
	s.Write("v/go", "")
	rest, _ := io.ReadAll(master)
	s.Must(err, status.Wait())
	s.Contains(string(first)+string(rest), "\r[          ] deployment", "\r[##########] deployment")
	s.Equal(fmt.Sprint(strings.Count(string(rest), "\n")), "1")
}

func TestExampleDeployment(t *testing.T) {
	s := newSubject(t, "")
	example, err := os.ReadFile(podtest.Project(t, "examples/deployment.yaml"))
	s.Must(err)
	address := s.freeAddress()
	s.apply(0, strings.Replace(string(example), "port: 8080", "port: "+strings.Split(address, ":")[1], 1), "--image",
		"*=./fs", "--wait")
	answers := map[string]bool{}
	for range 6 {
		answers[s.fetch(address)] = true
	}
	for name := range s.inits() {
		s.Contains(fmt.Sprint(answers), "hello from "+name+"\n")
	}
	s.Equal(fmt.Sprint(len(answers)), "3")
}

func TestWorkloadsOfAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	podtest.RerunAs(t, podtest.Bare, "TestTheNextChangeAdoptsThePodsOfAKilledControllerAndParent",
		"TestAnIndexedJobRunsEachIndexOnce")
}
