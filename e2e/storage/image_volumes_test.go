package storage

import (
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// importDatabase stores an image whose VOLUME /var/db is reached through a link, and belongs to its user.
func importDatabase(t *testing.T, p *podtest.Pod) {
	importImage(
		t,
		p,
		`{"User": "999:999", "Env": ["PATH=/bin"], "Volumes": {"/var/db/": {}, "/missing": {}, "/sys/fs/cgroup": {}}}`,
		"srv/",
		"srv/db/ mode=750 owner=999:999",
		"srv/db/seed=defaults owner=999:999",
		"var/",
		"var/db->../srv/db",
	)
}

const describeVolume = "echo $(stat -Lc '%a %u' /var/db) $(cat /var/db/seed) $(ls /var/db/)"

func TestANativeImageVolumeLastsAsLongAsThePod(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(
			t,
			`apps: [{name: a, image: localhost/app:1, command: [sleep, "999"], onFailure: restart}]`,
			engine,
		)
		importDatabase(t, p)
		awaitReady(p.Detach())
		p.Contains(
			p.Stderr(),
			`VOLUME "/var/db" lasts only as long as the pod; mount a persistentVolumeClaim`,
			`VOLUME "/sys/fs/cgroup" is ignored`,
		)
		shell(p, "a", "touch /var/db/row /tmp/scratch")
		for range 2 {
			p.Do(0, "restart", p.Name+"/a")
			p.Equal(
				shell(awaitReady(p), "a", describeVolume+" $(ls /tmp /missing)"),
				"750 999 defaults row seed /missing: /tmp:",
			)
		}
	})
}

func TestAKubernetesImageVolumeIsNewForEachRun(t *testing.T) {
	bothEngines(t, func(t *testing.T, engine string) {
		p := podtest.New(t, `{apiVersion: v1, kind: Pod, spec: {terminationGracePeriodSeconds: 0, containers: [
  {name: a, image: localhost/app:1, command: [sleep, "999"], securityContext: {readOnlyRootFilesystem: true}}]}}`, engine)
		importDatabase(t, p)
		awaitReady(p.Detach())
		p.Equal(shell(p, "a", "touch /var/db/row; "+describeVolume), "750 999 defaults row seed")
		p.Do(0, "restart", p.Name+"/a")
		p.Equal(shell(awaitReady(p), "a", describeVolume), "750 999 defaults seed")
	})
}

func TestANewNativeClaimStartsWithTheImagesFiles(t *testing.T) {
	t.Parallel()
	for name, mount := range map[string]string{"over it": "mountPath: /var/db", "by subPath": "mountPath: /var/db, subPath: one/two"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := podtest.New(t, `
volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]
apps:
- name: a
  image: localhost/app:1
  command: [sh, -c, "`+describeVolume+`; echo changed >/var/db/seed"]
  volumeMounts: [{name: d, `+mount+`}]`)
			importDatabase(t, p)
			first := p.Do(0, "run", "-q", "pod.yaml")
			p.Contains(first, "750 999 defaults seed\n")
			p.Contains(p.Do(0, "run", "-q", "pod.yaml"), "750 999 changed seed\n")
			if strings.Contains(first, `"/var/db"`) {
				p.Fatalf("a notice about a volume that a claim keeps")
			}
		})
	}
}

// Docker would put an anonymous volume on top, and the data would miss the claim.
func TestAnImageVolumeDoesNotHidePartOfAClaim(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, `{apiVersion: v1, kind: Pod, spec: {restartPolicy: Never,
  volumes: [{name: d, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: a, image: localhost/app:1, volumeMounts: [{name: d, mountPath: /srv}],
    command: [sh, -c, 'ls /srv; mkdir /srv/db; echo kept >/srv/db/row']}]}}`)
	importImage(t, p, `{"Env": ["PATH=/bin"], "Volumes": {"/srv/db": {}}}`, "srv/", "srv/db/", "srv/db/seed=defaults")
	p.Start().Ends(0)
	p.Equal(p.Stdout()+p.Read("state/claims/v1/default/data/db/row"), "kept\n")
}
