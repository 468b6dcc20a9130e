package example

import (
	"strings"
	"testing"
)

func TestKubernetesFiles(t *testing.T) { asRootAndNot(t, kubernetesStory) }

func kubernetesStory(s *site) {
	apply := func(operand string) string { return s.Do(0, "apply", "--wait", operand) }
	apply("application/k8s")
	s.Equal(s.get("/"), "notes 1, visit 1\n")
	load := s.startLoad()

	s.edit("application/k8s/web.yaml", "notes:1", "notes:2")
	s.Contains(apply("application/k8s"), "statefulset/db.notes unchanged", "deployment/web.notes configured")
	load.failsAtMost(0, "a new image")
	s.Equal(s.get("/"), "notes 2, visit 2\n")

	s.edit("application/k8s/proxy.yaml", "keepalive 16", "keepalive 32")
	s.Contains(apply("application/k8s"), "deployment/proxy.notes configured")
	load.failsAtMost(0, "a new nginx.conf")

	pods := s.Do(0, "ps", "-q")
	s.KillController()
	load.failsAtMost(1, "a killed controller")
	// It has started no pod.
	s.Contains(pods, strings.Fields(s.Do(0, "ps", "-q"))...)

	s.edit("application/k8s/secret.yaml", "change-me", "changed")
	apply("application/k8s/secret.yaml")
	load.goesOn("a new Secret")
	load.stop()
	load.requireAll("the database", s.get("/notes"))
	s.requirePassword("changed", "change-me")
	if out := apply("application/k8s"); strings.Contains(out, "configured") {
		s.Fatalf("the whole folder changes something after its Secret alone:\n%s", out)
	}

	s.Do(0, "start", "cronjob/backup")
	s.awaitBackup(load)

	s.Do(0, "down", "application/k8s")
	apply("application/k8s")
	load.requireAll("the database after down", s.get("/notes"))
}

// awaitBackup requires a dump with all the notes. The dump has its name only once it is whole.
func (s *site) awaitBackup(load *load) {
	var archive []byte
	s.Await("a backup", func() bool {
		archive, _ = s.Command("volume", "export", "backups").Output()
		return strings.Contains(string(archive), ".sql\x00")
	})
	load.requireAll("the backup", string(archive))
}

func TestComposeFile(t *testing.T) { asRootAndNot(t, composeStory) }

func composeStory(s *site) {
	up := func(variables string) string {
		s.Write("application/.env", variables)
		return s.Do(0, "up", "-d", "application")
	}
	s.Contains(s.Do(125, "up", "-d", "application"), "compose.yaml:", "choose a password for the database")
	up("DB_PASSWORD=first")
	s.awaitPage("1")
	load := s.startLoad()

	s.Contains(up("DB_PASSWORD=first\nVERSION=2"), "compose/db.notes unchanged")
	s.awaitPage("2")
	load.goesOn("a new image")

	s.KillController()
	load.failsAtMost(1, "a killed controller")

	up("DB_PASSWORD=second\nVERSION=2")
	load.goesOn("a new password")
	load.stop()
	load.requireAll("the database", s.get("/notes"))
	s.requirePassword("second", "first")

	s.Do(0, "down", "application")
	s.Do(0, "volume", "rm", "backups")
	up("DB_PASSWORD=second\nVERSION=2")
	s.awaitPage("2")
	load.requireAll("the database after down", s.get("/notes"))
	s.awaitBackup(load)
}
