package podtest

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"syscall"
)

// Keep has the pod's record outlive it.
func (p *Pod) Keep() *Pod {
	p.Cmd.Args = slices.DeleteFunc(p.Cmd.Args, func(arg string) bool { return arg == "--rm" })
	return p
}

// Detach runs the pod with -d, and returns once podinit has. The pod is killed
// when the test ends.
func (p *Pod) Detach() *Pod {
	p.t.Helper()
	p.Cmd.Args = append(p.Cmd.Args, "-d")
	p.t.Cleanup(func() {
		if pid := p.findInit(); pid != 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		_ = p.Command("wait", p.Name).Run()
		_ = p.Command("gc").Run()
	})
	if err := p.Cmd.Run(); err != nil {
		p.Fatalf("run -d: %v", err)
	}
	return p
}

// Command prepares another podinit command on the pod's state root.
func (p *Pod) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(p.binary, append([]string{"--root", "state"}, args...)...)
	cmd.Dir = p.Dir
	return cmd
}

// Do runs a command, which must give that exit code, and returns all its output.
func (p *Pod) Do(code int, args ...string) string {
	p.t.Helper()
	var out bytes.Buffer
	cmd := p.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		p.Fatalf("podinit %q: %v, want exit code %d\n%s", args, err, code, &out)
	}
	return out.String()
}

// Live returns one app's status from `podinit status`.
func (p *Pod) Live(app string) AppStatus {
	p.t.Helper()
	var pod struct{ Status Status }
	p.Must(json.Unmarshal([]byte(p.Do(0, "status", p.Name, "-o", "json")), &pod))
	return p.appIn(pod.Status, app)
}
