package fetch

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"podinit/image"
	"podinit/internal/imagetest"
)

// storeWith imports an image with those settings as "app".
func storeWith(t *testing.T, config string) *testStore {
	s := newStore(t, image.Options{})
	s.put(imagetest.Tags{"app": imagetest.Spec{Config: config}.Build()})
	return s
}

// A setting that a later image specification adds must be given its place.
func TestEverySettingOfTheSpecificationIsKnown(t *testing.T) {
	known := strings.Fields(honouredSettings + " " + inertSettings)
	for field := range reflect.TypeFor[ocispec.ImageConfig]().Fields() {
		if !slices.Contains(known, strings.ToLower(field.Name)) {
			t.Errorf("%s is neither honoured nor inert", field.Name)
		}
	}
}

// The image specification's config.md reserves Memory, MemorySwap and CpuShares, and forbids an error for a property
// that is unknown. containerd applies none of these.
func TestIgnoredSettingsAreNamed(t *testing.T) {
	for config, want := range map[string]string{
		`{"Memory":1024,"MemorySwap":-1,"CpuShares":8}`:                       "CpuShares, Memory, MemorySwap",
		`{"StopTimeout":60,"NetworkDisabled":true,"Future":{"a":1}}`:          "Future, NetworkDisabled, StopTimeout",
		`{"Env":["A=","BARE","=x"]}`:                                          "Env[1], Env[2]",
		`{"Healthcheck":{"Test":["CMD","x"],"Interval":"30s"}}`:               "Healthcheck",
		`{"Healthcheck":{"Test":["curl","localhost"]}}`:                       "Healthcheck",
		`{"Healthcheck":{"Test":["CMD"]}}`:                                    "Healthcheck",
		`{"Memory":0,"MacAddress":"","NetworkDisabled":false,"Future":null}`:  "",
		`{"Labels":{"a":"b"},"ExposedPorts":{"80/tcp":{}},"cmd":["x"]}`:       "",
		`{"Hostname":"0123abcd","Image":"sha256:01","ArgsEscaped":true}`:      "",
		`{"OnBuild":["RUN x"],"Shell":["/bin/bash","-c"],"Healthcheck":null}`: "",
	} {
		s := storeWith(t, config)
		if want == "" {
			wantLines(t, s.warnings)
		} else {
			const prefix = "image docker.io/library/app:latest has settings that podinit ignores: "
			wantLines(t, s.warnings, fmt.Sprintf("%s%q", prefix, want))
		}
		if got := s.image("app").HealthCheck; got != nil {
			t.Errorf("%s gave the check %v", config, got)
		}
	}
}

// The Dockerfile reference, HEALTHCHECK and SHELL; the Docker image specification gives the JSON, in nanoseconds.
func TestHealthChecksAreRead(t *testing.T) {
	for config, want := range map[string]string{
		`{"Healthcheck":{"Test":["CMD","check","-q"]}}`:                                                               `{"command":["check","-q"]}`,
		`{"Healthcheck":{"Test":["CMD-SHELL","a || b"]}}`:                                                             `{"command":["/bin/sh","-c","a || b"]}`,
		`{"Healthcheck":{"Test":["CMD-SHELL","a"]},"Shell":["zsh","-c"]}`:                                             `{"command":["zsh","-c","a"]}`,
		`{"Healthcheck":{"Test":["NONE"],"Retries":2}}`:                                                               "null",
		`{"Healthcheck":{"Test":[]}}`:                                                                                 "null",
		`{"Healthcheck":{"Test":["CMD","x"],"Interval":1,"Timeout":2,"StartPeriod":3,"StartInterval":4,"Retries":5}}`: `{"command":["x"],"interval":1,"timeout":2,"startPeriod":3,"startInterval":4,"retries":5}`,
	} {
		s := storeWith(t, config)
		got, err := json.Marshal(s.image("app").HealthCheck)
		check(t, err)
		wantLines(t, append(s.warnings, string(got)), want)
	}
}

// The image specification's config.md: an unknown rootfs.type must be an error.
func TestAnUnknownKindOfRootIsRefused(t *testing.T) {
	edit := func(text string) string { return strings.Replace(text, `"layers"`, `"blocks"`, 1) }
	built := imagetest.Spec{EditConfig: edit}.Build()
	_, err := newStore(t, image.Options{}).tryImport(imagetest.Tags{"app": built}.Layout().Tar())
	wantError(t, err, `the unknown type "blocks"`)
}

// These are containerd's choices, but for a variant above the host's, which it would refuse.
func TestAnIndexEntryIsChosenAsOnANode(t *testing.T) {
	for _, c := range []struct{ host, offered, want string }{
		{"linux/amd64", "linux/386 linux/amd64/v3 linux/amd64", "linux/amd64"},
		{"linux/amd64", "linux/arm64 linux/x86_64", "linux/x86_64"},
		{"linux/amd64", "linux/arm64 linux/386", "linux/386"},
		{"linux/amd64", "linux/arm64 linux/amd64/v2", "linux/amd64/v2"},
		{"linux/arm64/v8", "linux/arm/v7 linux/aarch64", "linux/aarch64"},
		{"linux/arm/v6", "linux/arm/v7 linux/arm/v5 linux/arm/v6", "linux/arm/v6"},
	} {
		parse := func(text string) *ocispec.Platform {
			parts := strings.Split(text+"/", "/")
			return &ocispec.Platform{OS: parts[0], Architecture: parts[1], Variant: parts[2]}
		}
		entries := []ocispec.Descriptor{{}}
		for _, text := range strings.Fields(c.offered) {
			entries = append(entries, ocispec.Descriptor{Platform: parse(text)})
		}
		chosen, err := choosePlatform(entries, *parse(c.host))
		check(t, err)
		wantLines(t, []string{platformName(*chosen.Platform)}, c.want)
	}
}
