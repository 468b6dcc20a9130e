package main

import (
	"errors"
	"fmt"
	"net"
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
		"allow: {privileged: false, hostPaths: TRUE}\nseccompProfile: s.json\nmaskedPaths: [/proc/cpuinfo]\nreadonlyPaths: [/a/../b]",
		"records: {maxAppLogBytes: 50Mi, maxEndedPods: 1e1}\ncgroupParent: /pods\nmountPropagation: HostToContainer",
		"network: {default: bridge}\ncgroupParent: pods.slice\nserving: {tlsCertificate: c.pem, tlsKey: /k.pem}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := parseConfig(defaultConfigFile, text)
		if err != nil {
			checkPositioned(t, err)
			return
		}
		for _, path := range slices.Concat(c.confinement.MaskedPaths, c.confinement.ReadonlyPaths, []string{c.confinement.SeccompProfile, c.serving.TLSKey}) {
			if path != "" && !filepath.IsAbs(path) {
				t.Errorf("%q was accepted as a path", path)
			}
		}
		if min(c.images.MaxBytes, c.images.MaxEntries, c.records.AppLogBytes, c.records.PodLogBytes, c.records.EndedPods, c.records.EndedBytes) < 0 ||
			slices.Contains(strings.Split(c.confinement.CgroupParent, "/"), "..") {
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

// FuzzPublish holds that what --publish accepts is in range, and means the same when written out.
func FuzzPublish(f *testing.F) {
	for _, seed := range []string{"", "80", "8080:80", "[::1]:53:53/udp", "127.0.0.1:65535:1/TCP", "0:80", "[fe80::1%eth0]:1:1", "1:1/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		port, ok := parsePort(word)
		if !ok {
			return
		}
		host := strings.TrimPrefix(net.JoinHostPort(port.HostIP, fmt.Sprint(port.HostPort)), ":")
		again, ok := parsePort(fmt.Sprintf("%s:%d/%s", host, port.ContainerPort, port.Protocol))
		if !ok || fmt.Sprint(again) != fmt.Sprint(port) || min(port.HostPort, port.ContainerPort) < 1 || max(port.HostPort, port.ContainerPort) > 65535 {
			t.Fatalf("got %+v, and then %+v", port, again)
		}
	})
}

// FuzzTini holds that no flags change the command that follows --.
func FuzzTini(f *testing.F) {
	for _, seed := range []string{"", "-sgwvv", "-e3 -e 4 -pTERM", "-se", "-h", "--version", "-é -", "-p"} {
		f.Add(seed, "sh -c -- -s")
	}
	f.Fuzz(func(t *testing.T, flags, command string) {
		words, argv := strings.Fields(flags), strings.Split(command, " ")
		o, err := parseTini("tini", slices.Concat(words, []string{"--"}, argv))
		if err == nil && o.answer == "" && (len(o.Argv) < len(argv) || !slices.Equal(o.Argv[len(o.Argv)-len(argv):], argv)) {
			t.Fatalf("it would run %q", o.Argv)
		}
	})
}
