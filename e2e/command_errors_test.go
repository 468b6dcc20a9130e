package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

const oneSleeper = `apps: [{<<: *app, name: a, command: [sh, -c, 'echo up; exec sleep 999']}]`

func sleepingPod(t *testing.T) *podtest.Pod {
	p := podtest.New(t, oneSleeper).Keep().Detach()
	p.Await("its log", func() bool { return p.Do(0, "logs") == "up\n" })
	return p
}

func shell(p *podtest.Pod, script string) string {
	cmd := p.Command()
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh"}, cmd.Args...)
	return output(p, cmd)
}

func TestExecReportsLostOutput(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	p.Contains(
		shell(p, `"$@" exec -c a -- seq 100000 >/dev/full; echo $?`),
		"output is lost",
		"no space left on device\n125\n",
	)
}

func TestExecThatTakesNoInputEndsWithItsClient(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	client := p.Command("exec", "-i", "a", "--", "sleep", "777")
	input, err := client.StdinPipe()
	p.Must(err, client.Start())
	// More than the command's pipe holds, so PID 1 is left with some.
	_, err = input.Write(make([]byte, 200<<10))
	p.Await("the command", func() bool { return running(p, "a", "sleep", "777") == 1 })
	p.Must(err, client.Process.Kill())
	_ = client.Wait()
	p.Await("its end", func() bool { return running(p, "a", "sleep", "777") == 0 })
}

func TestPodWithAFinishedAppIsReady(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: once, command: ["true"]}, {<<: *app, name: a, command: [sleep, "999"]}]`).
		Detach()
	p.Do(0, "wait", "once")
	p.Do(0, "wait", "--for", "ready", "--timeout", "60")
	p.Do(1, "wait", "--for", "ready", "once")
}

func TestEmptyTargetIsNotTheOnlyPod(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	for _, args := range [][]string{{"rm", "-f", ""}, {"stop", ""}, {"stop", p.Name + "/"}, {"signal", "KILL", "/a"}, {"logs", ""}, {"exec", "", "--", "true"}} {
		p.Contains(p.Do(125, args...), "name is empty")
	}
	matches(p, p.Do(0, "ps"), `1/1 +Running`)
}

func TestHabitsFromDockerAndKubectl(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	p.Equal(p.Do(0, "ps", "-aq")+p.Do(0, "logs", p.Name, "-c", "a", "--tail", "all"), p.Name+"\nup\n")
	p.Contains(p.Do(0, "status", "-ojson"), `"phase": "Running"`)
	p.Contains(
		p.Do(125, "describe")+p.Do(125, "stauts"),
		"\"describe\" is not a command; did you mean `podinit status`?",
		"\"stauts\" is not a command; did you mean `podinit status`?",
	)
	p.Do(0, "stop")
	matches(p, p.Do(0, "logs", "-ft")+p.Do(0, "ps"), `Z up$`, `Stopped \(exit 143\)`)
}

func TestPodWhoseStateAPowerCutEmptiedIsLost(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	cgroups := p.Cgroups()
	p.Must(syscall.Kill(p.Init(), syscall.SIGKILL))
	p.Await("its end", func() bool { return strings.Contains(p.Do(0, "ps"), "Lost") })
	p.Await("its cgroups to go", func() bool {
		_ = exec.Command("find", append(cgroups, "-depth", "-type", "d", "-delete")...).Run()
		return len(p.Cgroups()) == 0
	})
	p.Write("state/pods/"+p.Name+"/state.json", "")
	matches(p, p.Do(0, "ps")+p.Do(0, "logs"), `Lost`, `^up$`)
	p.Equal(p.Do(0, "run", "-d", "--name", p.Name, "pod.yaml"), p.Name+"\n")
	p.Do(0, "wait", "--for", "ready")
}

func TestRefusedRunKeepsTheEarlierRecord(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	p.Do(0, "stop")
	before := p.Do(0, "status", "-o", "json") + p.Do(0, "logs")
	p.Write("bad.yaml", "securityContext: {sysctls: [{name: net.ipv4.nosuch, value: 1}]}\n"+p.Read("pod.yaml"))
	p.Do(125, "run", "--name", p.Name, "bad.yaml")
	p.Do(125, "run", "--name", p.Name, "--net", "nosuch", "pod.yaml")
	p.Equal(p.Do(0, "status", "-o", "json")+p.Do(0, "logs")+fmt.Sprint(p.Cgroups()), before+"[]")
}

func TestAnotherUsersStateRootIsRefused(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{"state", "state/pods"} {
		p := podtest.Run(t, 0, `apps: [{<<: *app, name: a, command: ["true"]}]`)
		p.Write("state/pods/theirs/state.json", `{"version": 1, "cgroup": {}}`)
		p.Must(os.Chown(p.Path(dir), 4321, 4321))
		for _, args := range [][]string{{"gc"}, {"rm", "theirs"}, {"run", "pod.yaml"}} {
			p.Contains(p.Do(125, args...), "belongs to another user")
		}
		p.Equal(fmt.Sprint(p.Exists("state/pods/theirs/state.json")), "true")
	}
}

func TestPodThatDoesNotAnswerCanBeReadAndRemoved(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	p.Must(syscall.Kill(p.Init(), syscall.SIGSTOP))
	p.Equal(
		shell(p, `"$@" logs & "$@" ps 2>&1 | grep -c "warning: .*does not answer" >count; wait; cat count`),
		"up\n1\n",
	)
	p.Do(0, "rm", "-f", p.Name)
	p.Equal(fmt.Sprint(p.Remains()), "[]")
}

func TestWaitingClientsLeaveRoomForAStop(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	p.Equal(shell(p, `for i in $(seq 64); do "$@" wait 2>>refusals & done
		until [ "$(wc -l <refusals)" -ge 16 ]; do sleep 0.05; done; "$@" stop && echo stopped; wait`), "stopped\n")
}

func TestResultIsStoredThoughLogsFillTheDisk(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `apps: [{<<: *app, name: a, command: [sh, -c, 'seq 100000; exit 3']}]`).Keep()
	p.Wrap(
		`exec unshare -m sh -c 'mkdir state && mount -t tmpfs -o size=1m,mode=700 state state && "$@" >/dev/null 2>&1; "$1" --root state ps' sh "$@"`,
	)
	matches(p, p.Start().Ends(0).Stdout(), `Failed \(exit 3\)`)
}

func TestWaitIsNotForTheNextPodOfTheName(t *testing.T) {
	t.Parallel()
	p := sleepingPod(t)
	follower := p.Command("logs", "-f")
	out, err := follower.StdoutPipe()
	p.Must(err, follower.Start())
	_, err = out.Read(make([]byte, 8))
	p.Must(err, follower.Process.Signal(syscall.SIGSTOP))
	p.Do(0, "stop")
	p.Do(0, "run", "-d", "--name", p.Name, "pod.yaml")
	p.Must(follower.Process.Signal(syscall.SIGCONT), follower.Wait())
}
