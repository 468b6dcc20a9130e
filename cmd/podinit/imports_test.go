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

// forbidden reports whether a package may not import a path, for a reason other than direction.
func forbidden(importer, path string) bool {
	impure := []string{"os", "syscall", "log", "sync", "net", "math/rand", "math/rand/v2"}
	switch from := part(importer); {
	// In a pod's PID 1 only the reaper waits.
	case path == "os/exec":
		return from == "stage1" || importer == "podinit/oci"
	// Flags become plain requests in cmd, and podinit-oci and the shim have command lines of their own.
	case path == "flag":
		return from != "cmd" && importer != "podinit/oci/verbs" && importer != "podinit/shim/boot"
	case from == "policy" && part(path) == "internal":
		return path != "podinit/internal/printable"
	case from == "policy":
		return strings.Contains(path, ".") || slices.Contains(impure, path)
	default:
		return false
	}
}

func TestImportsPointOneWay(t *testing.T) {
	// Any part may use internal, which is held to the rules below package by package.
	mayUse := map[string][]string{
		"manifest":    {},
		"reaper":      {},
		"internal":    {},
		"policy":      {"manifest"},
		"image":       {"manifest"},
		"oci":         {"manifest", "reaper", "image"},
		"stage1":      {"manifest", "reaper", "policy", "oci"},
		"vm":          {"manifest", "reaper", "policy", "image"},
		"stage0":      {"manifest", "reaper", "policy", "image", "oci", "stage1", "vm"},
		"application": {"manifest", "image", "oci", "stage0", "controller"},
		"controller":  {"manifest", "policy", "image", "oci", "stage0"},
		"shim":        {"manifest", "reaper", "policy", "oci", "stage1", "stage0"},
		"cmd": {
			"manifest", "reaper", "policy", "image", "oci", "stage1", "stage0", "controller", "vm", "application", "shim",
		},
	}
	// These two hold what the launcher and PID 1 share of a pod.
	mayAlsoUse := map[string][]string{
		"podinit/internal/link":   {"manifest", "oci"},
		"podinit/internal/record": {"manifest", "policy"},
	}
	seen := map[string]bool{}
	for _, line := range goList(t, "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".") {
		words := strings.Fields(line)
		importer, from := words[0], part(words[0])
		if from == "" {
			continue
		}
		seen[from] = true
		allowed := slices.Concat([]string{"", from, "internal"}, mayUse[from], mayAlsoUse[importer])
		for _, path := range words[1:] {
			if !slices.Contains(allowed, part(path)) || forbidden(importer, path) {
				t.Errorf("%s imports %s", importer, path)
			}
		}
	}
	if len(seen) != len(mayUse) {
		t.Errorf("the binary is made of %v", seen)
	}
}

func TestReferenceLibrariesStayOutOfTheBinary(t *testing.T) {
	for _, path := range goList(t, "-deps", ".") {
		// containerd's ttrpc takes only gRPC's status codes.
		for _, heavy := range []string{"k8s.io/", "google.golang.org/grpc/internal/transport", "github.com/prometheus/"} {
			if strings.HasPrefix(path, heavy) {
				t.Errorf("the binary links %s", path)
			}
		}
	}
}
