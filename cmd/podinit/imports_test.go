package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// part is the top directory of a package of ours, and "" for any other.
func part(path string) string {
	if rest, ours := strings.CutPrefix(path, "podinit/"); ours {
		return strings.Split(rest, "/")[0]
	}
	return ""
}

func TestImportsPointOneWay(t *testing.T) {
	mayUse := map[string][]string{
		"manifest":   {},
		"reaper":     {},
		"internal":   {},
		"policy":     {"manifest"},
		"image":      {"internal", "manifest"},
		"oci":        {"internal", "manifest", "image"},
		"stage1":     {"internal", "manifest", "reaper", "policy", "oci"},
		"stage0":     {"internal", "manifest", "reaper", "policy", "image", "oci", "stage1", "vm"},
		"controller": {"internal", "manifest", "policy", "oci", "stage1", "stage0"},
		"vm":         {"internal", "manifest", "reaper", "policy", "image", "stage1"},
		"cmd":        {"internal", "manifest", "reaper", "policy", "image", "oci", "stage1", "stage0", "controller", "vm"},
	}
	seen := map[string]bool{}
	for _, line := range goList(t, "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".") {
		words := strings.Fields(line)
		from := part(words[0])
		if from == "" {
			continue
		}
		seen[from] = true
		for _, path := range words[1:] {
			switch to := part(path); {
			case to != "" && to != from && !slices.Contains(mayUse[from], to):
			case strings.HasPrefix(path, "github.com/urfave/cli") && from != "cmd":
			// Only the reaper waits.
			case path == "os/exec" && (from == "stage1" || words[0] == "podinit/oci"):
			// The policy is pure.
			case from == "policy" && to == "" && (strings.Contains(path, ".") ||
				slices.Contains([]string{"os", "syscall", "log", "sync", "net", "math/rand", "math/rand/v2"}, path)):
			default:
				continue
			}
			t.Errorf("%s imports %s", words[0], path)
		}
	}
	if len(seen) != len(mayUse) {
		t.Errorf("the binary is made of %v", seen)
	}
}

func TestReferenceLibrariesStayOutOfTheBinary(t *testing.T) {
	for _, path := range goList(t, "-deps", ".") {
		for _, heavy := range []string{"k8s.io/", "google.golang.org/grpc", "github.com/prometheus/"} {
			if strings.HasPrefix(path, heavy) {
				t.Errorf("the binary links %s", path)
			}
		}
	}
}
