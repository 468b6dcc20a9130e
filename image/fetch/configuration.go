package fetch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	godigest "github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"podinit/image"
	"podinit/image/internal/stream"
	"podinit/manifest"
)

// This file reads an image's configuration. Each setting is honoured, or only describes the image, or is named in a
// warning.

const (
	// honouredSettings are those of image.Process. Shell runs a health check.
	honouredSettings = "entrypoint cmd env user workingdir stopsignal volumes healthcheck shell"
	// inertSettings change nothing in a container on Linux, whatever runs it. They describe the image, or are for a
	// build on top of it, or are what Docker's old builder left of the container that it used.
	inertSettings = "labels exposedports argsescaped onbuild " +
		"image hostname domainname attachstdin attachstdout attachstderr tty openstdin stdinonce"
)

// A configuration is the fields that we read of an image's. OCI's own type would refuse
// an image for a time that is written oddly.
type configuration struct {
	ocispec.Platform
	Created string
	Config  struct {
		image.Process
		// These are Docker's own. They are read apart, since containerd runs an image whatever they hold.
		Healthcheck, Shell json.RawMessage
	}
	RootFS struct {
		Type    string
		DiffIDs []godigest.Digest `json:"diff_ids"`
	}
	// ignored names each setting that has no effect.
	ignored []string
}

// parseConfiguration reads and checks the configuration of an image with that many layers.
func parseConfiguration(content []byte, layers int) (*configuration, error) {
	var c configuration
	var written struct{ Config map[string]json.RawMessage }
	if err := cmp.Or(json.Unmarshal(content, &c), json.Unmarshal(content, &written)); err != nil {
		return nil, fmt.Errorf("read its configuration: %w", err)
	}
	if err := c.check(layers); err != nil {
		return nil, err
	}
	if !c.readHealthCheck() {
		c.ignored = append(c.ignored, "Healthcheck")
	}
	known := strings.Fields(honouredSettings + " " + inertSettings)
	for _, name := range slices.Sorted(maps.Keys(written.Config)) {
		// Go's decoder, which every engine uses, takes a name in any case.
		if !slices.Contains(known, strings.ToLower(name)) && !isUnset(written.Config[name]) {
			c.ignored = append(c.ignored, name)
		}
	}
	for i, pair := range c.Config.Env {
		if strings.IndexByte(pair, '=') < 1 {
			c.ignored = append(c.ignored, fmt.Sprintf("Env[%d]", i))
		}
	}
	if len(c.OSFeatures) > 0 {
		c.ignored = append(c.ignored, "os.features")
	}
	return &c, nil
}

func isUnset(value json.RawMessage) bool {
	return slices.Contains([]string{"null", "false", "0", `""`, "[]", "{}"}, string(value))
}

func (c *configuration) check(layers int) error {
	switch listed := len(c.RootFS.DiffIDs); {
	case c.OS != "" && c.OS != "linux":
		return fmt.Errorf("it is for %.50q, not Linux", c.OS)
	case c.RootFS.Type != "" && c.RootFS.Type != "layers":
		return fmt.Errorf("its root filesystem has the unknown type %.50q", c.RootFS.Type)
	case listed != layers:
		return fmt.Errorf("its manifest lists %d layers but its configuration %d", layers, listed)
	case layers > image.MaxLayers:
		return fmt.Errorf("it has %d layers, and at most %d can be stacked", layers, image.MaxLayers)
	}
	for _, id := range c.RootFS.DiffIDs {
		if err := stream.CheckDigest(id); err != nil {
			return err
		}
	}
	return nil
}

// readHealthCheck gives the process the image's HEALTHCHECK, if it has one. It reports whether that is well formed.
func (c *configuration) readHealthCheck() bool {
	if c.Config.Healthcheck == nil {
		return true
	}
	var written struct {
		Test []string
		manifest.HealthCheck
	}
	if json.Unmarshal(c.Config.Healthcheck, &written) != nil {
		return false
	}
	if len(written.Test) == 0 || written.Test[0] == "NONE" {
		return true
	}
	form, command := written.Test[0], written.Test[1:]
	if (form != "CMD" && form != "CMD-SHELL") || len(command) == 0 || command[0] == "" {
		return false
	}
	if form == "CMD-SHELL" {
		var shell []string
		if json.Unmarshal(c.Config.Shell, &shell) != nil || len(shell) == 0 {
			shell = []string{"/bin/sh", "-c"}
		}
		command = append(shell, command...)
	}
	written.Command = command
	c.Config.HealthCheck = &written.HealthCheck
	return true
}

// warnings says what will not work as the image's maker meant.
func (c *configuration) warnings(name string) (errs []error) {
	host := hostPlatform()
	if c.Architecture != "" && platforms.Normalize(c.Platform).Architecture != host.Architecture {
		its, ours := platformName(c.Platform), platformName(host)
		errs = append(errs, fmt.Errorf("image %s is for %.50q, and this machine is %s", name, its, ours))
	}
	if len(c.ignored) > 0 {
		errs = append(errs, fmt.Errorf("image %s has settings that podinit ignores: %.300q", name,
			strings.Join(c.ignored, ", ")))
	}
	return errs
}
