package workload

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"podinit/internal/podtest"
)

// member is a template whose pods log "+" or "-", their ordinal and the version to /v/log. Each counts its runs in
// its claim, and makes /v/overlap if it lives to see another pod's run counted there.
func member(version string) string {
	script := `me=${HOSTNAME##*-}` + version + `; echo $HOSTNAME >>/data/runs; runs=$(cat /data/runs)
check() { test "$runs" = "$(cat /data/runs)" || touch /v/overlap; }
trap 'sleep 0.1; check; printf " -$me" >>/v/log; exit' TERM; printf " +$me" >>/v/log; touch /ready
while :; do check; sleep 0.05; done`
	text := template(script, "terminationGracePeriodSeconds: 1,", readyByFile)
	return strings.Replace(text, "volumeMounts: [", "volumeMounts: [{name: data, mountPath: /data}, ", 1)
}

func statefulSet(spec, template string) string {
	const claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOncePod]}}]; "
	return strings.Replace(deployment(claims+spec, template), "Deployment", "StatefulSet", 1)
}

func (s subject) ordinal(number int) string { return fmt.Sprint(s.Name, "-", number) }

// logged requires what the pods have logged since it was last called.
func (s subject) logged(want string) {
	s.Await(want, func() bool { return len(s.Read("v/log")) > len(want) })
	s.Equal(s.Read("v/log"), " "+want)
	s.Write("v/log", "")
	s.Equal(fmt.Sprint(s.Exists("v/overlap")), "false")
}

// runs returns how many pods have had the ordinal's claim, all of which must have had its hostname.
func (s subject) runs(ordinal int) string {
	text := s.Do(0, "exec", s.ordinal(ordinal), "--", "cat", "/data/runs")
	s.Equal(strings.ReplaceAll(text, s.ordinal(ordinal)+"\n", ""), "")
	return fmt.Sprint(strings.Count(text, "\n"))
}

func TestStatefulSetKeepsOrderNamesAndClaims(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, statefulSet("replicas: 3", member("a")), "--wait")
	s.logged("+0a +1a +2a")
	s.Contains(s.Do(0, "plan", "pod.yaml"), "OrderedReady", "never deleted")
	s.Contains(s.Do(0, "status", s.ordinal(1), "-o", "json"), `"apps.kubernetes.io/pod-index": "1"`,
		`"statefulset.kubernetes.io/pod-name": "`+s.ordinal(1), `"controller-revision-hash": "`+s.Name)

	partitioned := "revisionHistoryLimit: 0; updateStrategy: {rollingUpdate: {partition: 2}}"
	s.apply(0, statefulSet(partitioned, member("b")), "--wait")
	s.logged("-2a +2b")
	s.Do(0, "stop", s.ordinal(0))
	s.logged("-0a +0a")
	s.Do(0, "rollout", "status", "sts/"+s.Name)
	status := strictly[appsv1.StatefulSet](s, s.Do(0, "status", s.Name, "-o", "json")).Status
	s.Equal(fmt.Sprint(status.AvailableReplicas, status.CurrentReplicas, status.UpdatedReplicas), "3 2 1")

	s.apply(0, statefulSet("minReadySeconds: 0", member("b")), "--wait")
	s.logged("-1a +1b -0a +0b")
	s.Do(0, "scale", s.Name, "1", "--wait")
	s.logged("-2b -1b")
	s.Do(0, "rollout", "undo", s.Name, "--wait")
	s.logged("-0b +0a")
	s.Contains(s.apply(125, statefulSet("podManagementPolicy: Parallel", member("a"))),
		"spec.podManagementPolicy: cannot change")

	s.Do(0, "rm", "--force", s.Name)
	s.Do(0, "gc")
	s.apply(0, statefulSet("replicas: 2; ordinals: {start: 1}", member("c")), "--wait")
	s.logged("-0a +1c +2c")
	s.Equal(s.runs(1)+s.runs(2), "33")
}

func TestStatefulSetNeverHasTwoPodsOfAnOrdinal(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, statefulSet("replicas: 1", member("a")), "--wait", "--max-backoff", "100ms")
	s.logged("+0a")
	killPod := func() {
		_, pid := s.firstPod()
		s.Must(syscall.Kill(pid, syscall.SIGKILL))
	}
	killPod()
	s.logged("+0a")
	s.Do(0, "rollout", "status", s.Name)

	// With neither left, it is as after a restart of the machine.
	s.KillNamespaces()
	killPod()
	s.Do(0, "resume")
	s.Do(0, "rollout", "status", s.Name)
	s.logged("+0a")

	// The apps of a stuck PID 1 run on until it is killed, and a new controller must not forget them.
	_, pid := s.firstPod()
	podtest.Stick(t, pid)
	s.apply(0, statefulSet("replicas: 1", member("b")))
	s.KillController()
	s.Do(0, "rollout", "status", s.Name)
	s.logged("+0b")
	s.Equal(fmt.Sprint(len(s.inits()), " ", s.runs(0)), "1 4")
}

func TestStatefulSetHoldsEachOrdinalsClaim(t *testing.T) {
	s := newSubject(t, "")
	other := func(ordinal int) {
		s.Write("other.yaml", `{volumes: [{name: d, persistentVolumeClaim: {claimName: data-`+s.ordinal(ordinal)+`}}],
  terminationGracePeriodSeconds: 0,
  apps: [{name: a, rootfs: fs, command: [sleep, "300"], volumeMounts: [{name: d, mountPath: /d}]}]}`)
	}
	s.apply(0, statefulSet("replicas: 2", member("a")), "--wait")
	s.KillNamespaces()
	s.Do(0, "stop", s.ordinal(1))
	other(1)
	s.says(125, "statefulset/"+s.Name+" uses it", "run", "-d", "other.yaml", "--name", s.Name+"-other")

	other(2)
	s.Do(0, "run", "-d", "other.yaml", "--name", s.Name+"-other")
	s.says(125, "claim data-"+s.ordinal(2)+" is ReadWriteOncePod", "scale", s.Name, "3")
	s.Do(0, "rm", "--force", s.Name+"-other")

	// A pod that has the next ordinal's name is left alone, and is named as the cause.
	other(9)
	s.Do(0, "run", "-d", "other.yaml", "--name", s.ordinal(2))
	s.says(1, "a pod named "+s.ordinal(2)+" is already running", "scale", s.Name, "3", "--wait")
	s.Do(0, "rm", "--force", s.ordinal(2))

	// A volume for a later ordinal is a change, though the first pod would be the same.
	s.Must(os.Mkdir(s.Path("disk"), 0o777))
	volume := "---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, " +
		"spec: {hostPath: {path: disk}, claimRef: {name: data-" + s.ordinal(2) + "}}}"
	s.Do(0, "scale", s.Name, "2", "--wait")
	s.Contains(s.apply(0, statefulSet("replicas: 2", member("a"))+volume, "--wait"), "revision 2")
	s.Do(0, "scale", s.Name, "3", "--wait")
	s.Equal(s.Read("disk/runs"), s.ordinal(2)+"\n")
}

func TestStatefulSetDoesNotAdoptAStranger(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, statefulSet("replicas: 1", member("a")), "--wait")
	s.KillNamespaces()
	s.Do(0, "stop", s.ordinal(0))
	s.Write("lone.yaml", fmt.Sprintf(lonePod, 1))
	s.Do(0, "run", "-d", "lone.yaml", "--name", s.ordinal(0))
	s.AwaitFile("v/up")
	s.Do(0, "resume")
	s.says(1, "a pod named "+s.ordinal(0)+" is already running", "rollout", "status", s.Name)

	// To move the ordinals is no new revision.
	outcome := s.apply(0, statefulSet("ordinals: {start: 1}", member("a")), "--wait")
	s.Contains(outcome, "is available: revision 1")
	s.logged("+0a -0a +1a")
	s.Equal(fmt.Sprint(s.Exists("v/told"), len(s.inits())), "false 2")
	s.Do(0, "rm", "--force", s.ordinal(0))
}

func TestStatefulSetServicesAndLogs(t *testing.T) {
	s := newSubject(t, "")
	all, one := s.freeAddress(), s.freeAddress()
	service := func(name, address, selector string) string {
		_, port, _ := net.SplitHostPort(address)
		return fmt.Sprintf("\n---\n{apiVersion: v1, kind: Service, metadata: {name: %s}, "+
			"spec: {selector: {%s}, ports: [{port: %s, targetPort: 80}]}}", name, selector, port)
	}
	manifest := func(version string) string {
		script := `echo run-` + version + `; mkdir /w; hostname >/w/index.html; httpd -p 80 -h /w; ` + idler
		return statefulSet("replicas: 2; podManagementPolicy: Parallel", template(script, "", readyByFile)) +
			service("all", all, "app: a") + service("one", one, "statefulset.kubernetes.io/pod-name: "+s.ordinal(1))
	}
	s.apply(0, manifest("a"), "--wait")
	s.apply(0, manifest("b"), "--wait")
	s.Contains(s.fetch(all)+s.fetch(all), s.ordinal(0), s.ordinal(1))
	s.Equal(s.fetch(one)+s.fetch(one), strings.Repeat(s.ordinal(1)+"\n", 2))
	count := func(text string) string {
		return fmt.Sprint(strings.Count(text, "run-a"), strings.Count(text, "run-b"))
	}
	s.Equal(count(s.Do(0, "logs", s.Name)), "0 2")
	s.Equal(count(s.Do(0, "logs", "--previous", s.Name)), "1 0")
}

func TestDaemonSetReplacesItsPodByItsStrategy(t *testing.T) {
	s := newSubject(t, "")
	daemonSet := func(strategy, version string) string {
		script := `trap 'printf " -$V" >>/v/log; exit' TERM; V=` + version +
			`; printf " +$V" >>/v/log; touch /ready; IDLE`
		text := deployment("updateStrategy: "+strategy, template(script, "nodeSelector: {disk: ssd},", readyByFile))
		return strings.Replace(text, "Deployment", "DaemonSet", 1)
	}
	s.apply(0, daemonSet("{}", "a"), "--wait")
	s.apply(0, daemonSet("{}", "b"), "--wait")
	s.logged("+a -a +b")
	s.KillController()
	s.apply(0, daemonSet("{rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", "c"), "--wait")
	s.logged("+c -b")
	s.Do(0, "rollout", "undo", "ds/"+s.Name, "--wait")
	s.logged("+b -c")

	s.apply(0, daemonSet("{type: OnDelete}", "d"), "--wait")
	status := strictly[appsv1.DaemonSet](s, s.Do(0, "status", s.Name, "-o", "json")).Status
	s.Equal(fmt.Sprint(status.DesiredNumberScheduled, status.NumberAvailable, status.UpdatedNumberScheduled), "1 1 0")
	name, _ := s.firstPod()
	s.Do(0, "stop", name)
	s.logged("-b +d")
	s.says(125, "has no replicas", "scale", s.Name, "2")
}
