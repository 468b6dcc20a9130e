package config

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

const fullConfig = `---
images: {maxBytes: 2Gi, maxEntries: 5000}
registries:
  index.docker.io:
    mirrors: &near [https://mirror.test/v2/hub, "http://127.0.0.1:5000"]
    mirrorsOnly: true
  quay.test: {mirrors: *near, caFile: ca.pem}
  Lab.Test:5000: {plainHTTP: true}
  bare.test:
---
`

func TestConfigAsPeopleSaveIt(t *testing.T) {
	const mirrors = "[https://mirror.test/hub/ http://127.0.0.1:5000/]"
	const want = "2147483648 5000 map[bare.test:{[] false false } docker.io:{" + mirrors +
		" true false } lab.test:5000:{[] false true } quay.test:{" + mirrors + " false false /etc/podinit/ca.pem}]"
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + fullConfig)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{fullConfig, "\ufeff" + strings.ReplaceAll(fullConfig, "\n", "\r\n"), string(wide)} {
		config, err := Parse(DefaultFile, []byte(text))
		got := fmt.Sprint(config.Images.MaxBytes, config.Images.MaxEntries, config.Images.Registries)
		if err != nil || got != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
	if _, err := Parse("c", []byte("# nothing yet\n")); err != nil {
		t.Error(err)
	}
}

func TestConfigReadsAsAManifestDoes(t *testing.T) {
	const text = "x-strict: &strict {privileged: no, hostPaths: off}\nallow: {<<: *strict, hostPaths: yes, " +
		"unconfined: Off}"
	config, err := Parse("c", []byte(text))
	if want := (forbidden{privileged: true, unconfined: true}); err != nil || config.forbidden != want {
		t.Errorf("got %+v, %v", config.forbidden, err)
	}
}

func TestConfigErrorsArePositioned(t *testing.T) {
	var manyAliases strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&manyAliases, "  r%d: *m\n", i)
	}
	for _, c := range []struct{ text, want string }{
		{"colour: x\nimages: {maxBytes: 5GB}",
			"c:1:1: colour: unknown field; the fields here are allow, cgroupParent, " +
				"images, maskedPaths, mountPropagation, network, readonlyPaths, records, registries, seccompProfile, " +
				"serving\nc:2:20: images.maxBytes: must be an amount above 0"},
		{"allow:\n  privileged:", "c:2:3: allow.privileged: has no value"},
		{"allow: {x-privileged: false}", "c:1:9: allow.x-privileged: unknown field here"},
		{"registries:\n  a.test:\n    plainHttp: true",
			"c:3:5: registries.a.test.plainHttp: unknown field; did you mean `plainHTTP`?"},
		{"registries: {a: {plainHTTP: maybe}}", "c:1:29: registries.a.plainHTTP: expected true or false"},
		{"registries: {'http://a': {}}", "c:1:14: registries.http://a: a registry is named HOST or HOST:PORT"},
		{"registries: {docker.io: {}, index.docker.io: {}}",
			"c:1:29: registries.index.docker.io: is another spelling of docker.io"},
		{"registries: {a: {mirrors: https://b}}", "c:1:27: registries.a.mirrors: expected a list"},
		{"registries: {a: {mirrors: [b.test]}}",
			"c:1:28: registries.a.mirrors[0]: must be https://HOST or http://HOST"},
		{"registries: {a: {mirrors: ['https://u:p@b']}}", "registries.a.mirrors[0]: must not hold a login"},
		{"registries: {a: {mirrorsOnly: true}}", "registries.a: has mirrorsOnly, but no mirrors"},
		{"images:\nimages: {maxBytes: 1Gi}", "c:2:1: images: is already set on line 1"},
		{"[images]", "c:1:1: expected a map"},
		{"images: {}\n---\nimages: {}", "c:3:1: the file may hold only one document"},
		{"images:\n\tmaxBytes: 1", "c:2:1: invalid YAML"},
		{strings.Repeat("#", maxBytes+1), "larger than 1 MiB"},
		{"registries:\n  a: &m {mirrors: [" + strings.Repeat("'http://b',", 2000) + "]}\n" + manyAliases.String(),
			"expands to more than"},
	} {
		if _, err := Parse("c", []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %.300v, want %q", c.text, err, c.want)
		}
	}
}
