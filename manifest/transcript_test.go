package manifest_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"podinit/manifest"
)

// TestTranscripts runs `validate [lenient] [workload=W] [FILE]` on each manifest
// in testdata, in a folder that holds the directory fs and the file notes.txt. After a change to
// a message, run `go test -run Transcripts -rewrite` and read the diff.
func TestTranscripts(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(
		os.Mkdir(filepath.Join(dir, "fs"), 0o755),
		os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o644),
	)
	if err != nil {
		t.Fatal(err)
	}
	datadriven.Walk(t, "testdata/transcripts", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd != "validate" {
				d.Fatalf(t, "unknown command %q", d.Cmd)
			}
			opts := testOptions{File: "pod.yaml", Dir: dir, Options: manifest.Options{Workloads: true}}
			for _, arg := range d.CmdArgs {
				switch arg.Key {
				case "lenient":
					opts.Lenient = true
				case "workload":
					opts.Workload = arg.Vals[0]
				default:
					opts.File = arg.Key
				}
			}
			_, warnings, err := loadFrom(strings.NewReader(d.Input+"\n"), opts)
			var out strings.Builder
			for _, warning := range warnings {
				out.WriteString("warning: " + warning.String() + "\n")
			}
			if err != nil {
				out.WriteString(err.Error())
			} else {
				out.WriteString("valid")
			}
			return strings.ReplaceAll(out.String(), dir, "/pods")
		})
	})
}
