package workload

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

// newWriterSubject ends its pods at once when the test does, since they would linger.
func newWriterSubject(t *testing.T) subject {
	s := newSubject(t, "")
	t.Cleanup(func() { _ = s.Command("stop", "-t", "0", s.Name).Run() })
	return s
}

// writer logs its start and its end. Once told to stop, it lingers until /v/go exists.
// The volume `data` is only mounted, so that the test can read the log from the host.
func writer(version, data, podFields string) string {
	script := ": " + version + `
trap 'echo > /v/told; until rm /v/go 2>/dev/null; do sleep 0.05; done; printf - >> /v/log; exit' TERM
printf + >> /v/log; touch /ready; IDLE`
	text := template(script, "terminationGracePeriodSeconds: 300,"+podFields, readyByFile)
	if data == "" {
		return text
	}
	text = strings.Replace(text, "volumes: [", "volumes: [{name: data, "+data+"}, ", 1)
	return strings.Replace(text, "volumeMounts: [", "volumeMounts: [{name: data, mountPath: /data}, ", 1)
}

const (
	claim   = "persistentVolumeClaim: {claimName: data}"
	surging = "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}; podReplacementPolicy: TerminationStarted"
)

func declaredClaim(accessMode string) string {
	return "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [" +
		accessMode + "]}}"
}

// letGo checks that a pod which was told to stop has no replacement, and then lets it end.
func (s subject) letGo(wantLog string) {
	s.AwaitFile("v/told")
	// A controller answers only after a step, so a replacement would be listed.
	s.Equal(fmt.Sprint(strings.Count(s.Do(0, "status", s.Name), "\n"+s.Name+"-"), strings.Count(
		s.Read("state/workloads/"+s.Name+"/progress.json"), `"created"`)), "1 1")
	s.Must(os.Remove(s.Path("v/told")))
	s.Write("v/go", "")
	s.Await("the replacement", func() bool { return len(s.Read("v/log")) >= len(wantLog) })
	s.Equal(s.Read("v/log"), wantLog)
}

func TestOneWriterIsReplacedStopFirst(t *testing.T) {
	t.Parallel()
	t.Run("a claim, whatever the strategy", func(t *testing.T) {
		s := newWriterSubject(t)
		s.apply(0, deployment(surging, writer("one", claim, "")), "--wait")
		s.Contains(s.Do(0, "plan", "pod.yaml"), "Recreate", "stop-first", "since it writes to the claim data")

		s.apply(0, deployment(surging, writer("two", claim, "")))
		s.letGo("+-+")
		s.Do(0, "rollout", "undo", s.Name)
		s.KillController()
		s.Do(0, "status", s.Name)
		s.letGo("+-+-+")
		s.Do(0, "scale", s.Name, "0")
		s.Do(0, "scale", s.Name, "1")
		s.letGo("+-+-+-+")

		name, _ := s.firstPod()
		stop := s.Command("stop", name)
		s.Must(stop.Start())
		s.letGo("+-+-+-+-+")
		s.Must(stop.Wait())

		// The old revision's claim counts too.
		s.apply(0, deployment(surging, writer("three", "", "")))
		s.letGo("+-+-+-+-+-+")
	})
	t.Run("a hostPath, with no strategy", func(t *testing.T) {
		s := newWriterSubject(t)
		s.apply(0, deployment("strategy: {}", writer("one", "", "")), "--wait")
		s.Contains(s.Do(0, "plan", "pod.yaml"), "since it writes to the hostPath")
		s.apply(0, deployment("strategy: {}", writer("two", "", "")))
		s.letGo("+-+")
	})
	t.Run("a ReplicaSet", func(t *testing.T) {
		s := newWriterSubject(t)
		manifest := deployment("replicas: 1", writer("one", claim, ""))
		s.apply(0, strings.Replace(manifest, "Deployment", "ReplicaSet", 1), "--wait")
		s.Do(0, "scale", s.Name, "0")
		s.Do(0, "scale", s.Name, "1")
		s.letGo("+-+")
	})
	t.Run("a Job", func(t *testing.T) {
		s := newWriterSubject(t)
		manifest := func(suspend string) string {
			return job("podReplacementPolicy: TerminatingOrFailed; suspend: "+suspend, writer("one", claim, never))
		}
		s.apply(0, manifest("false"))
		s.AwaitFile("v/log")
		s.apply(0, manifest("true"))
		s.apply(0, manifest("false"))
		s.letGo("+-+")
	})
	t.Run("a Knative Service", func(t *testing.T) {
		s := newWriterSubject(t)
		manifest := func(version string) string {
			pod := strings.Replace(writer(version, claim, ""), "touch /ready;", "touch /ready; httpd -p 8080;", 1)
			pod = strings.Replace(pod, readyByFile, "", 1)
			return "apiVersion: serving.knative.dev/v1\nkind: Service\nspec:\n  " + pod
		}
		s.apply(0, manifest("one"), "--wait")
		s.Contains(s.Do(0, "plan", "pod.yaml"), "from 0 to 1", "stop-first")
		s.apply(0, manifest("two"))
		s.AwaitFile("v/told")
		s.KillController()
		s.Do(0, "status", s.Name)
		s.letGo("+-+")
		s.Do(0, "rollout", "status", s.Name)
	})
}

func TestWritersOverlapWhereTheManifestAllowsIt(t *testing.T) {
	t.Parallel()
	for name, data := range map[string]string{
		"a hostPath, with a strategy": "",
		"a read-only claim":           "persistentVolumeClaim: {claimName: data, readOnly: true}",
		"ReadWriteMany":               claim,
	} {
		t.Run(name, func(t *testing.T) {
			s := newWriterSubject(t)
			manifest := func(version string) string {
				text := deployment(surging, writer(version, data, ""))
				if data == claim {
					text += declaredClaim("ReadWriteMany")
				}
				return text
			}
			s.apply(0, manifest("one"), "--wait")
			s.apply(0, manifest("two"))
			s.AwaitFile("v/told")
			s.Equal(s.Read("v/log"), "++")
		})
	}
}

func TestAWorkloadHoldsItsClaims(t *testing.T) {
	s := newWriterSubject(t)
	s.apply(0, deployment("replicas: 1", writer("one", claim, "")), "--wait")
	other := s.Name + "x"
	t.Cleanup(func() { _ = s.Command("stop", "-t", "0", other).Run() })
	refusal := "claim data is being written by deployment/" + s.Name + ";"

	// It holds them even with neither a controller nor a pod.
	_, pid := s.firstPod()
	s.KillNamespaces()
	s.Must(syscall.Kill(pid, syscall.SIGKILL))
	s.Contains(s.Do(125, "apply", "pod.yaml", "--name", other), refusal)
	s.Write("none.yaml", deployment("replicas: 0", writer("one", claim, "")))
	s.Do(0, "apply", "none.yaml", "--name", other)
	s.Contains(s.Do(125, "scale", other, "1"), refusal)

	s.Do(0, "stop", "-t", "0", s.Name)
	s.Do(0, "scale", other, "1", "--wait")
}

func TestAReadWriteOncePodClaimAllowsOneReplica(t *testing.T) {
	s := newWriterSubject(t)
	manifest := func(replicas string) string {
		return deployment("replicas: "+replicas, writer("one", claim, "")) + declaredClaim("ReadWriteOncePod")
	}
	s.Contains(s.apply(125, manifest("2")),
		"pod.yaml:5:13: spec.replicas: allows 2 pods at once, but the claim data is ReadWriteOncePod")
	s.apply(0, manifest("1"), "--wait")
	s.Contains(s.Do(125, "scale", s.Name, "2"), "can have only 1 replica")
}

func TestAClaimInATemporaryRootIsRefused(t *testing.T) {
	podtest.Need(t, "unshare")
	s := newSubject(t, deployment("replicas: 0", writer("one", claim, "")))
	// The namespaces take with them whatever a command that is not refused would start.
	const script = `mount -t tmpfs tmpfs /dev/shm && PODINIT_ROOT=/dev/shm/podinit-0 "$@"`
	for _, command := range [][]string{{"apply"}, {"run", "-d"}} {
		args := []string{"--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script, "sh",
			podtest.Binary(t)}
		cmd := exec.Command("unshare", slices.Concat(args, command, []string{"pod.yaml"})...)
		cmd.Dir = s.Dir
		out, _ := cmd.CombinedOutput()
		s.Contains(string(out), "claim data would be kept in /dev/shm/podinit-0, which the system may empty")
		s.Equal(fmt.Sprint(cmd.ProcessState.ExitCode()), "125")
	}
}
