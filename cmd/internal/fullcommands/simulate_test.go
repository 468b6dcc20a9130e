package fullcommands

import (
	"testing"
)

func TestSimulateCommand(t *testing.T) {
	const manifest = "{name: p, apps: [{name: a, command: [x], rootfs: /no/such/dir, " +
		"onFailure: restart, maxRestarts: 1}]}"
	for _, c := range []struct {
		flags, stdout, stderr string
		code                  int
	}{
		{flags: "--exit a=3@1 --exit a=4@2.5", code: 4, stdout: `   0.000s  a started
   0.000s  a is ready
   1.000s  a exited with code 3 after 1s
   1.000s  a restarts
   1.000s  a started
   1.000s  a is ready
   2.500s  a exited with code 4 after 1.5s
   2.500s  a gave up after 1 restart
   2.500s  pod is stopping: every main app has ended
pod p failed (exit 4): a gave up after 1 restart
  a  exit 4 after 1.5s, 2 runs
`},
		{flags: "-o json --timeout 1.14", code: 124, stdout: `{"at":0,"type":"started","app":"a"}
{"at":0,"type":"ready","app":"a"}
{"at":1.14,"type":"podStopping","reason":"DeadlineExceeded","message":"it passed its deadline of 1.14s"}
{"at":1.14,"type":"stopping","app":"a","message":"with the pod"}
{"at":1.14,"type":"exited","app":"a","exitCode":0,"reason":"Completed"}
{"at":1.14,"type":"finished","exitCode":124,"reason":"DeadlineExceeded","message":"it passed its deadline of 1.14s"}
`},
		{
			flags:  "--until 5 --exit a=1@9",
			stdout: "   0.000s  a started\n   0.000s  a is ready\npod p is still running at 5s\n  a  ready\n",
			stderr: "warning: the exit of a at 9s did not happen: the simulation had ended\n",
		},
		{flags: "--exit b=1@1 --until soon", code: 125,
			stderr: `podinit: --exit "b=1@1": there is no app "b"; the pod has a
--until "soon": "soon" is not a time; write one such as 30, 1.5, 250ms or 2m
`},
	} {
		stdout, stderr, code := runOnManifest(manifest, "simulate - "+c.flags)
		if stdout != c.stdout || stderr != c.stderr || code != c.code {
			t.Errorf("%s: got exit %d, want %d\nstdout:\n%s\nstderr:\n%s", c.flags, code, c.code, stdout, stderr)
		}
	}
}
