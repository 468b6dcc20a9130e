package e2e

import (
	"testing"

	"podinit/internal/podtest"
)

func TestAnAppWithNoRootCannotReadTheHostsLogins(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		podtest.Need(t, "su")
		p := podtest.New(t, `
volumes: [{name: keys, hostPath: {path: /root/.ssh}}]
apps:
- name: a
  role: init
  command: [sh, -c, 'grep ^root: /etc/shadow; cat /etc/gshadow; ls /root/.ssh; su nobody -s /bin/sh -c "id -un"']
- name: given
  command: [cat, /root/.ssh/key]
  volumeMounts: [{name: keys, mountPath: /root/.ssh}]`, engine, "--log-format=raw")
		// The canaries stand in for the host's files, in a mount namespace of the test's own.
		p.Write("shadow", "root:$6$canary:19000:0:99999:7:::\nnobody:*:19000:0:99999:7:::\n")
		p.Write("home/.ssh/key", "canary key\n")
		p.Wrap(`exec unshare -m sh -c 'mount --bind shadow /etc/shadow && mount --bind shadow /etc/gshadow &&
			mount --bind home /root && exec "$@"' sh "$@"`)
		p.Equal(p.Start().Ends(0).Stdout(), "root:*:19000:0:99999:7:::\nnobody\ncanary key\n")
	})
}
