package config

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"podinit/manifest"
	"podinit/vm"
)

func checkPositioned(t *testing.T, err error) {
	t.Helper()
	problems, _ := errors.AsType[manifest.Problems](err)
	if len(problems) == 0 {
		t.Fatalf("the error has no position: %v", err)
	}
	for _, p := range problems {
		if p.Line < 1 || p.Column < 1 || p.Message == "" || strings.ContainsFunc(p.String(), unicode.IsControl) {
			t.Fatalf("malformed problem %q", p.String())
		}
	}
}

// FuzzConfig demands of an operator's file either usable settings or positioned problems.
func FuzzConfig(f *testing.F) {
	for _, seed := range []string{
		fullConfig, "&a {allow: *a, registries: *a}", "? [a]\n: b", "\"a\\nb\\e\": 1",
		"allow: {privileged: false, " +
			"hostPaths: TRUE}\nseccompProfile: s.json\nmaskedPaths: [/proc/cpuinfo]\nreadonlyPaths: [/a/../b]",
		"records: {maxAppLogBytes: 50Mi, maxEndedPods: 1e1}\ncgroupParent: /pods\nmountPropagation: HostToContainer",
		"network: {default: bridge}\ncgroupParent: pods.slice\nserving: {tlsCertificate: c.pem, tlsKey: /k.pem}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse(DefaultFile, text)
		if err != nil {
			checkPositioned(t, err)
			return
		}
		for _, path := range slices.Concat(c.Confinement.MaskedPaths, c.Confinement.ReadonlyPaths,
			[]string{c.Confinement.SeccompProfile, c.Serving.TLSKey}) {
			if path != "" && !filepath.IsAbs(path) {
				t.Errorf("%q was accepted as a path", path)
			}
		}
		least := min(c.Images.MaxBytes, c.Images.MaxEntries, c.Records.AppLogBytes, c.Records.PodLogBytes,
			c.Records.EndedPods, c.Records.EndedBytes)
		if least < 0 ||
			slices.Contains(strings.Split(c.Confinement.CgroupParent, "/"), "..") {
			t.Errorf("accepted %+v", c)
		}
	})
}

// FuzzMachineFile does the same for the settings of a machine's /init.
func FuzzMachineFile(f *testing.F) {
	for _, key := range vm.Keys() {
		f.Add([]byte("version: 1\n" + key + ": [/dev/vda:/data:ext4, dhcp, \"a\\nb\"]"))
		f.Add([]byte(key + ": /pod.yaml"))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var settings vm.Settings
		if err := parseMachineFile("m", text, settings.Set); err != nil {
			checkPositioned(t, err)
		}
		for _, path := range settings.MountPoints() {
			if !filepath.IsAbs(path) {
				t.Errorf("%q was accepted as a path", path)
			}
		}
	})
}
