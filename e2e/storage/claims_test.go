package storage

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

// claimPod is a native pod with one claim, which has those further fields.
func claimPod(fields, command string) string {
	return fmt.Sprintf(`
terminationGracePeriodSeconds: 1
volumes: [{name: d, persistentVolumeClaim: {claimName: data, %s}}]
apps: [{name: a, rootfs: fs, command: [sh, -c, %q], volumeMounts: [{name: d, mountPath: /d}]}]`, fields, command)
}

// kubernetesPod has the claim "data" at /d, and is followed by other objects.
func kubernetesPod(command string, objects ...string) string {
	pod := fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {restartPolicy: Never, terminationGracePeriodSeconds: 0,
  volumes: [{name: d, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: a, rootfs: fs, command: [sh, -c, %q], volumeMounts: [{name: d, mountPath: /d}]}]}}`, command)
	return strings.Join(append([]string{pod}, objects...), "\n---\n")
}

func claimObject(spec string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {" + spec + "}}"
}

func volumeObject(spec string) string {
	return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {" + spec + "}}"
}

func TestAnUndeclaredClaimHasOneWriter(t *testing.T) {
	t.Parallel()
	p := awaitReady(podtest.New(t, claimPod("", "exec sleep 999")).Detach())
	for _, fields := range []string{"", "accessMode: ReadWriteOnce", "accessMode: ReadWriteMany"} {
		refusal := runOther(p, 125, claimPod(fields, "touch /d/intruder"))
		p.Contains(
			refusal,
			"claim data is being written by pod/"+p.Name,
			"podinit stop",
			"readOnly: true",
			"accessMode: ReadWriteMany",
		)
	}
	runOther(p, 0, claimPod("readOnly: true", "test ! -e /d/intruder"))
	runOther(p, 0, "namespace: elsewhere"+claimPod("", "true"))

	// The claim is free once its holder has ended, however that came about.
	p.Must(syscall.Kill(p.Init(), syscall.SIGKILL))
	p.Do(125, "wait", p.Name)
	runOther(p, 0, claimPod("", "true"))
}

func TestOfPodsThatStartTogetherOneGetsTheClaim(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, claimPod("", "exec sleep 999"))
	const pods = 8
	codes := make(chan int, pods)
	for i := range pods {
		name := fmt.Sprint("rival-", i)
		t.Cleanup(func() { _ = p.Command("rm", "-f", name).Run() })
		go func() {
			cmd := p.Command("run", "-d", "pod.yaml", "--name", name)
			_ = cmd.Run()
			codes <- cmd.ProcessState.ExitCode()
		}()
	}
	counts := map[int]int{}
	for range pods {
		counts[<-codes]++
	}
	p.Equal(fmt.Sprint(counts), "map[0:1 125:7]")
}

func TestClaimsThatMayBeShared(t *testing.T) {
	t.Parallel()
	many := awaitReady(podtest.New(t, claimPod("accessMode: ReadWriteMany", "exec sleep 999")).Detach())
	runOther(many, 0, claimPod("accessMode: ReadWriteMany", "touch /d/second"))

	// As on one node of a cluster.
	declared := claimObject("accessModes: [ReadWriteOnce]")
	once := awaitReady(podtest.New(t, kubernetesPod("exec sleep 999", declared)).Detach())
	runOther(once, 0, kubernetesPod("touch /d/second", declared))
}

func TestReadWriteOncePodAdmitsNoOtherPod(t *testing.T) {
	t.Parallel()
	p := awaitReady(
		podtest.New(t, kubernetesPod("exec sleep 999", claimObject("accessModes: [ReadWriteOncePod]"))).Detach(),
	)
	p.Contains(
		runOther(p, 125, claimPod("readOnly: true", "true")),
		"claim data is ReadWriteOncePod, and pod/"+p.Name+" uses it",
	)
}

func TestAClaimIsItsPersistentVolume(t *testing.T) {
	t.Parallel()
	const manual = "storageClassName: manual, accessModes: [ReadWriteOnce], "
	for name, objects := range map[string][]string{
		"by name":      {claimObject("volumeName: disk"), volumeObject("hostPath: {path: v}")},
		"by reference": {claimObject(""), volumeObject("storageClassName: x, claimRef: {name: data}, local: {path: v}")},
		"by class": {
			claimObject(manual + "resources: {requests: {storage: 3Gi}}"),
			volumeObject(manual + "capacity: {storage: 10Gi}, hostPath: {path: v}"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := podtest.New(t, kubernetesPod("cat /d/old; echo new >/d/new", objects...))
			p.Write("v/old", "old\n")
			p.Start().Ends(0)
			p.Equal(p.Stdout()+p.Read("v/new"), "old\nnew\n")

			p.Write("operator.yaml", "allow: {hostPaths: false}")
			p.Contains(
				p.Do(125, "validate", "--config", "operator.yaml", "pod.yaml"),
				`volume "d": hostPath is forbidden`,
			)
		})
	}
}

func TestAClaimThatHasDataStaysWhereItIs(t *testing.T) {
	t.Parallel()
	p := podtest.New(
		t,
		kubernetesPod("cat /d/row", claimObject("volumeName: disk"), volumeObject("hostPath: {path: v}")),
	)
	p.Write("state/claims/v1/default/data/row", "stored\n")
	p.Start().Ends(0).Equal(p.Stdout(), "stored\n")
	p.Contains(p.Stderr(), "claim data keeps its data in", "move the files to "+p.Path("v"))
}

func TestFSGroupChangePolicy(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string]string{"Always": "660\n", "OnRootMismatch": "600\n"} {
		p := podtest.New(t, "securityContext: {fsGroup: 77, fsGroupChangePolicy: "+policy+"}"+
			claimPod("", "test -e /d/key || { touch /d/key; chmod 600 /d/key; }; stat -c %a /d/key"))
		p.Equal(p.Do(0, "run", "-q", "pod.yaml"), "600\n")
		p.Equal(p.Do(0, "run", "-q", "pod.yaml"), want)

		p.Must(os.Chown(p.Path("state/claims/v1/default/data"), 0, 0))
		p.Equal(p.Do(0, "run", "-q", "pod.yaml"), "660\n")
	}
}
