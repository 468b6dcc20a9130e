package storage

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

func saying(words, then string) string {
	return `{name: db, apps: [{name: a, rootfs: fs, command: [sh, -c, 'echo ` + words + `; ` + then + `']}]}`
}

func TestLogsReachThePodBefore(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, saying("first", "exit 3"))
	p.Do(3, "run", "pod.yaml")
	p.Contains(p.Do(125, "logs", "--previous", "db"), "no previous run")

	runOther(p, 0, saying("second", "true"))
	p.Equal(p.Do(0, "logs", "db"), "second\n")
	p.Equal(p.Do(0, "logs", "--previous", "db/a"), "first\n")

	// A pod that cannot be set up displaces neither.
	runOther(
		p,
		125,
		"securityContext: {sysctls: [{name: net.no_such, value: '1'}]}\nname: db\napps: [{name: a, command: ['true']}]",
	)
	p.Equal(p.Do(0, "logs", "db")+p.Do(0, "logs", "--previous", "db"), "second\nfirst\n")

	// One that keeps no record of its own leaves that of the pod before.
	runOther(p, 0, saying("third", "true"), "--rm")
	p.Equal(p.Do(0, "ps", "-q")+p.Do(0, "logs", "--previous", "db"), "second\n")
	p.Do(0, "gc")
	p.Equal(strings.Join(p.Remains(), " "), "")
}

func TestThePodBeforeCountsAgainstTheLimits(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, saying("first", "true"))
	p.Write("operator.yaml", "records: {maxEndedPods: 1}")
	p.Do(0, "run", "pod.yaml")
	runOther(p, 0, saying("second", "true"), "--config", "operator.yaml")
	p.Equal(p.Do(0, "logs", "db"), "second\n")
	p.Contains(p.Do(125, "logs", "--previous", "db"), "no previous run")
}

func TestARepeatedRunLeavesALivePodsReportsAlone(t *testing.T) {
	t.Parallel()
	p := podtest.Start(t, `apps: [{name: a, rootfs: fs, command: [sleep, "999"]}]`)
	p.AwaitEvent("ready", "a", 1)
	events := p.Read("events")
	reports := []string{"--events", "events", "--result", "result", "--termination-log", "termination-log"}
	for manifest, refusal := range map[string]string{
		`apps: [{name: a, comand: ["true"]}]`:                       "unknown field",
		`{name: ` + p.Name + `, apps: [{name: a, command: [id]}]}`:  "is already running",
		`{name: another, apps: [{name: a, command: [id]}]}`:         "--result: result is being written by a running pod",
		`apps: [{name: a, command: [id], rlimits: {nofile: 2Gi}}]`:  "nofile",
		`apps: [{name: a, image: no/such, imagePullPolicy: Never}]`: "no/such",
	} {
		p.Contains(runOther(p, 125, manifest, reports...), refusal)
		p.Equal(p.Read("events")+p.Read("result")+p.Read("termination-log"), events)
	}
	p.Stop(143)

	// Once the pod has ended, a failure replaces what spoke of it.
	runOther(p, 125, `apps: [{name: a, comand: ["true"]}]`, reports...)
	p.Contains(p.Status().Message, "unknown field")
}

func TestTheOperatorsFileMayBeAPipe(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{name: a, rootfs: fs, command: ["true"], securityContext: {privileged: true}}]`)
	for _, verb := range []string{"validate", "plan", "run"} {
		cmd := p.Command(verb, "--config", "/dev/stdin", "pod.yaml")
		cmd.Stdin, cmd.Env = strings.NewReader("allow: {privileged: false}"), append(os.Environ(), "PODINIT_NETWORK=")
		out, _ := cmd.CombinedOutput()
		p.Contains(string(out), "is forbidden by the operator's allow")
	}
}

func TestCopyingOverTheBinaryHarmsNoPod(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{name: a, rootfs: fs, command: [sleep, "999"], onFailure: restart}]`)
	installed := p.Path("podinit")
	p.Must(exec.Command("cp", podtest.Binary(t), installed).Run())
	p.Cmd.Path = installed
	awaitReady(p.Detach())

	out, _ := exec.Command("env", "LC_ALL=C", "cp", podtest.Binary(t), installed).CombinedOutput()
	p.Contains(string(out), "Text file busy")
	p.Must(exec.Command("install", podtest.Binary(t), installed).Run())
	p.Do(0, "restart", p.Name+"/a")
	p.Equal(shell(awaitReady(p), "a", "echo alive"), "alive")
}
