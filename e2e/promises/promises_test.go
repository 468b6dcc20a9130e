package promises

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

var promise = flag.Bool("promise", false, "add what this build offers to the lists in testdata")

// keeps fails for each line of the list that is not on offer. A list only grows.
func keeps(t *testing.T, list string, offered []string) {
	t.Helper()
	name := filepath.Join("testdata", list)
	text, err := os.ReadFile(name)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	if *promise {
		promised = append(promised, offered...)
		slices.Sort(promised)
		promised = slices.Compact(promised)
		err = os.WriteFile(name, []byte(strings.Join(promised, "\n")+"\n"), 0o644)
	}
	if err != nil || len(promised) == 0 {
		t.Fatalf("%s lists nothing: %v", name, err)
	}
	for _, line := range promised {
		if !slices.Contains(offered, line) {
			t.Errorf("a release had this, and this build does not: %s", line)
		}
	}
}

func output(t *testing.T, command ...string) []byte {
	t.Helper()
	out, err := exec.Command(command[0], command[1:]...).Output()
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return out
}

var (
	commandSection = regexp.MustCompile(`(?s)\n(?:COMMANDS:|usage: podinit-oci \[FLAG...\] VERB ...\n)\n(.*?)\n\n`)
	commandRow     = regexp.MustCompile(`(?m)^ +([a-z].*?)  `)
	flagRow        = regexp.MustCompile(`(?m)^ +(-.*?)(?:  |$)`)
	flagName       = regexp.MustCompile(`(?:^|, )(--?[\w-]+)`)
)

// commandLine reads a command's flags, and the commands below it, from its help.
func commandLine(t *testing.T, words ...string) (offered []string) {
	t.Helper()
	command := strings.Join(words, " ")
	program := filepath.Join(podtest.Files(t), words[0])
	help := string(output(t, slices.Concat([]string{program}, words[1:], []string{"--help"})...))
	for _, row := range flagRow.FindAllStringSubmatch(help, -1) {
		for _, name := range flagName.FindAllStringSubmatch(row[1], -1) {
			offered = append(offered, command+" "+name[1])
		}
	}
	if section := commandSection.FindStringSubmatch(help); section != nil && command != "podinit oci" {
		for _, row := range commandRow.FindAllStringSubmatch(section[1], -1) {
			for name := range strings.SplitSeq(row[1], ", ") {
				if name != "help" && name != "h" {
					offered = append(offered, commandLine(t, append(slices.Clone(words), name)...)...)
				}
			}
		}
	}
	return append(offered, command)
}

func TestCommandsAndFlagsStay(t *testing.T) {
	keeps(t, "commands.txt", append(commandLine(t, "podinit"), commandLine(t, "podinit-oci")...))
}

type schema struct {
	Definitions map[string]schema
	Properties  map[string]schema
	Items       *schema
	AnyOf       []schema
	Enum        []json.RawMessage
}

func (s schema) fields(path string) (offered []string) {
	for name, definition := range s.Definitions {
		offered = append(offered, definition.fields(name)...)
	}
	for name, property := range s.Properties {
		offered = append(append(offered, path+"."+name), property.fields(path+"."+name)...)
	}
	if s.Items != nil {
		offered = append(offered, s.Items.fields(path+"[]")...)
	}
	for _, form := range s.AnyOf {
		offered = append(offered, form.fields(path)...)
	}
	for _, value := range s.Enum {
		if string(value) != "null" {
			offered = append(offered, path+" = "+string(value))
		}
	}
	return offered
}

func TestManifestFieldsStay(t *testing.T) {
	var manifest schema
	if err := json.Unmarshal(output(t, podtest.Binary(t), "schema"), &manifest); err != nil {
		t.Fatal(err)
	}
	keeps(t, "manifest.txt", manifest.fields("Pod"))
}
