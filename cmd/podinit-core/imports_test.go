package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Every package in the core is paid for by every pod, in its boot and in its memory. Before you add
// one here, run `make bench BENCH="-only boot|idle"`, or put its user behind a hook of the full program.
var (
	// standardPackages is what our code and its libraries may import of the standard library.
	standardPackages = strings.Fields(`
		C bufio bytes cmp container/heap context encoding encoding/base64 encoding/binary
		encoding/hex encoding/json errors flag fmt hash/fnv hash/maphash io io/fs io/ioutil iter log maps
		math math/bits math/rand/v2 net net/netip net/textproto net/url os os/exec os/signal path path/filepath reflect
		regexp runtime runtime/cgo runtime/debug slices sort strconv strings sync sync/atomic syscall text/tabwriter time
		unicode unicode/utf16 unicode/utf8 unsafe`)

	// libraries may be linked, and so may what lies below one that ends in a slash.
	libraries = strings.Fields(`
		github.com/containerd/console
		github.com/coreos/go-systemd/v22/daemon
		github.com/cyphar/filepath-securejoin/
		github.com/moby/profiles/seccomp
		github.com/moby/sys/
		github.com/opencontainers/cgroups/devices/config
		github.com/opencontainers/runtime-spec/
		github.com/robfig/cron/v3
		github.com/xrash/smetrics
		go.yaml.in/yaml/v4/
		golang.org/x/sys/unix
		golang.org/x/text/encoding/
		golang.org/x/text/internal/utf8internal
		golang.org/x/text/runes
		golang.org/x/text/transform`)

	// fullOnly are packages of ours that need no heavy library, but that no pod's life needs either.
	fullOnly = strings.Fields(`
		podinit/cmd/internal/fullcommands podinit/cmd/internal/plan podinit/controller/ podinit/image/fetch
		podinit/manifest/appc podinit/manifest/schema podinit/manifest/workloads podinit/policy/workload
		podinit/shim podinit/vm/initramfs podinit/vm/delivery podinit/vm/disks podinit/vm/remote`)
)

func isAmong(path string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return path == pattern || (strings.HasSuffix(pattern, "/") && strings.HasPrefix(path+"/", pattern))
	})
}

func TestTheCoreImportsOnlyWhatItMay(t *testing.T) {
	const format = `{{if not .Standard}}{{.ImportPath}} {{join .Imports " "}}{{end}}`
	out, err := exec.Command("go", "list", "-deps", "-f", format, ".").Output()
	if err != nil || !strings.Contains(string(out), "podinit/stage1 ") {
		t.Fatalf("%v\n%s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		for _, path := range words[1:] {
			isOurs := strings.HasPrefix(path, "podinit/") && !isAmong(path, fullOnly)
			if !isOurs && !isAmong(path, standardPackages) && !isAmong(path, libraries) {
				t.Errorf("%s brings %s into the core", words[0], path)
			}
		}
	}
}
