// Package config reads the operator's file, which holds the settings of a host rather than those of a pod,
// and applies its admission rules to pods.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"podinit/image"
	"podinit/oci"
	"podinit/stage0/network"
	"podinit/stage0/pods"
	"podinit/vm"
)

// DefaultFile is the operator's file when none is named. It need not exist.
const DefaultFile = "/etc/podinit/config.yaml"

// Config is what the operator's file says.
type Config struct {
	// Images holds the limits on images and the settings of registries.
	Images image.Options
	// Confinement applies to every app. It includes what a virtual machine hides from its apps.
	Confinement oci.Confinement
	// Slice is the cgroupParent, if that is one of systemd's slices.
	Slice string
	// Records limits the logs and the records of ended pods.
	Records pods.Limits
	// Network has the default network as its Name.
	Network network.Settings
	// Serving is for Knative Services.
	Serving Serving

	forbidden forbidden
}

// Serving holds the settings of the proxy in front of a Knative Service.
type Serving struct {
	// TLSCertificate and TLSKey are absolute paths.
	TLSCertificate string
	TLSKey         string
	// TrustedProxies may tell the proxy for whom they forward a request.
	TrustedProxies []netip.Prefix
}

// Load reads the operator's file at path, or DefaultFile if path is empty. Keep the result rather than
// loading it again: a second read of a pipe would find it empty, and so drop every rule.
func Load(path string) (Config, error) {
	name := cmp.Or(path, DefaultFile)
	text, err := Read(name)
	if path == "" && errors.Is(err, fs.ErrNotExist) {
		return Parse(name, nil)
	} else if err != nil {
		return Config{}, err
	}
	return Parse(name, text)
}

// Read returns as much of the operator's file as Parse needs to accept it, or to refuse it as too large.
func Read(path string) ([]byte, error) {
	text, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the operator's file %s: %w", path, errors.Unwrap(err))
	}
	return text, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return fileLimits().Read(file)
}

// CheckUnisolated refuses to run plain processes under any rule for confining
// apps, since they have podinit's own files, namespaces and privileges.
func (config *Config) CheckUnisolated() error {
	var key string
	switch rules := &config.Confinement; {
	case config.forbidden != forbidden{}:
		key = "allow"
	case rules.SeccompProfile != "":
		key = "seccompProfile"
	case len(rules.MaskedPaths) > len(vm.MaskedPaths()):
		key = "maskedPaths"
	case len(rules.ReadonlyPaths) > 0:
		key = "readonlyPaths"
	case rules.CgroupParent != "" || config.Slice != "":
		key = "cgroupParent"
	default:
		return nil
	}
	return fmt.Errorf("the operator's `%s` cannot be enforced, as --isolation is none; give --isolation pod", key)
}
