package fullcommands

import (
	"strings"
	"testing"
)

func TestHabitsFromDockerAndKubectl(t *testing.T) {
	enterManifestFolder(t)
	for commandLine, want := range map[string]string{
		"validate -f good.yaml -f web.yaml": "good.yaml: valid\nweb.yaml: valid\n",
		"plan good.yaml --network host":     "network      host",
		"run --isolation none redis:7.2":    "`podinit run --from redis:7.2`\n",
		"run --isolation none busybox sh":   "to run an image, write",
		"run --isolation none typo.yaml":    "typo.yaml: no such file or directory\n",
		"run --isolation none ./bundle":     "./bundle: no such file or directory\n",
	} {
		if stdout, stderr, _ := runOnManifest("", commandLine); !strings.Contains(stdout+stderr, want) {
			t.Errorf("%s: want %q in\n%s%s", commandLine, want, stdout, stderr)
		}
	}
}

func TestHelpSpellsARepeatableFlagOnce(t *testing.T) {
	help, _, _ := runOnManifest("", "run --help")
	if strings.Count(help, "--env,") != 1 || !strings.Contains(help, "podinit's own (may be repeated)") {
		t.Error(help)
	}
}
