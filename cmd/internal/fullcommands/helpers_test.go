package fullcommands

import (
	"io"
	"strings"

	"podinit/cmd/internal/commands"
	"podinit/manifest/loader/extras"
)

// runWords runs a command line in this process, as the full program.
func runWords(words []string, stdin io.Reader, stdout, stderr io.Writer) int {
	program := commands.Program{Readers: extras.Readers(), Commands: Commands{}, Workloads: Workloads{}}
	return commands.Run(program, words, stdin, stdout, stderr)
}

// runOnManifest runs a command line with the manifest on stdin.
func runOnManifest(manifest, commandLine string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	code = runWords(strings.Fields(commandLine), strings.NewReader(manifest), &out, &errOut)
	return out.String(), errOut.String(), code
}
