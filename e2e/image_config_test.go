package e2e

import (
	"fmt"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// The image specification's conversion.md: the environment, the command and the directory are taken verbatim, no
// variable of the image's is replaced by a default, and a user and a group may each be a name or a number.
func TestImageSettingsReachTheProcess(t *testing.T) {
	const config = `{"User": %q, "WorkingDir": "/data", "Entrypoint": ["sh", "-c"],
		"Env": ["PATH=/bin", "HOME=/own", "HOSTNAME=own", "TERM=own", "A=1", "A=x=$(B)", "EMPTY="],
		"Cmd": ["echo $(id -u):$(id -g) $(id -G) $PWD $PATH $HOME $HOSTNAME $TERM $A ${EMPTY-unset}."]}`
	accounts := map[string]string{
		"etc/passwd": "root:x:0:0::/:/bin/sh\nweb:x:101:102::/home/web:/bin/sh\n",
		"etc/group":  "root:x:0:\nweb:x:102:\nstaff:x:50:\nlogs:x:60:web\n",
		"data/f":     "",
	}
	// containerd keeps a user's other groups even where a group is given, though the specification advises against it.
	for user, ids := range map[string]string{
		"web":       "101:102 102 60",
		"101":       "101:102 102 60",
		"web:staff": "101:50 50 60",
		"7":         "7:0 0",
		"7:8":       "7:8 8",
	} {
		t.Run(user, func(t *testing.T) {
			p := podtest.New(t, `apps: [{name: a, image: localhost/app:1, imagePullPolicy: Never}]`)
			importImage(p, dockerArchive(p, fmt.Sprintf(config, user), accounts))
			p.Start().Ends(0)
			p.Equal(p.Stdout(), ids+" /data /bin /own own own x=$(B) .\n")
		})
	}
}

// The same page: a user that the image lacks must be an error.
func TestImageWithAnUnknownUserDoesNotRun(t *testing.T) {
	p := podtest.New(t, `apps: [{name: a, image: localhost/app:1, imagePullPolicy: Never}]`)
	importImage(p, dockerArchive(p, `{"User": "stranger", "Cmd": ["/bin/echo", "ran"]}`))
	if code := p.Start().Wait(); code == 0 || strings.Contains(p.Stdout(), "ran") {
		p.Fatalf("it ran, and exited with %d", code)
	}
	p.Contains(p.Stderr(), `user "stranger"`)
}

// The Dockerfile reference, HEALTHCHECK: the check runs in the container, with its environment, and decides its health
// both ways.
func TestImageHealthCheckDecidesReadiness(t *testing.T) {
	p := podtest.New(t, `
apps:
- {name: a, image: localhost/app:1, imagePullPolicy: Never}
- {name: declines, image: localhost/app:1, imagePullPolicy: Never, imageHealthCheck: false}`)
	importImage(p, dockerArchive(p, `{"Cmd": ["sleep", "1000"], "Env": ["PATH=/bin", "FILE=/up"],
		"Healthcheck": {"Test": ["CMD-SHELL", "test -e $(echo $FILE)"], "Interval": 100000000, "Retries": 2}}`))
	p.Start()
	p.Await("the app that declines the check", func() bool { return p.Count("ready", "declines") == 1 })
	p.AwaitEvent("probeFailed", "a", 1)
	p.Equal(fmt.Sprint(p.Count("ready", "a")), "0")
	p.Do(0, "exec", "a", "--", "touch", "/up")
	p.AwaitEvent("ready", "a", 1)
	p.Do(0, "exec", "a", "--", "rm", "/up")
	p.AwaitEvent("unready", "a", 1)
}
