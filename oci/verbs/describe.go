package verbs

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/opencontainers/runc/libcontainer/capabilities"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"
)

// features are libcontainer's, since it takes whatever the fast engine does not.
func (c *call) features() error {
	if _, err := c.operands(0, 0); err != nil {
		return err
	}
	yes := new(true)
	linux := &features.Linux{
		Namespaces:   specconv.KnownNamespaces(),
		Capabilities: capabilities.KnownCapabilities(),
		Cgroup:       &features.Cgroup{V1: yes, V2: yes, Systemd: yes, SystemdUser: yes, Rdma: yes},
		Apparmor:     &features.Apparmor{Enabled: yes},
		Selinux:      &features.Selinux{Enabled: yes},
		IntelRdt:     &features.IntelRdt{Enabled: yes, Schemata: yes, Monitoring: yes},
		MemoryPolicy: &features.MemoryPolicy{
			Modes: specconv.KnownMemoryPolicyModes(),
			Flags: specconv.KnownMemoryPolicyFlags(),
		},
		MountExtensions: &features.MountExtensions{IDMap: &features.IDMap{Enabled: yes}},
		NetDevices:      &features.NetDevices{Enabled: yes},
	}
	if seccomp.Enabled {
		linux.Seccomp = &features.Seccomp{
			Enabled:        yes,
			Actions:        seccomp.KnownActions(),
			Operators:      seccomp.KnownOperators(),
			Archs:          seccomp.KnownArchs(),
			KnownFlags:     seccomp.KnownFlags(),
			SupportedFlags: seccomp.SupportedFlags(),
		}
	}
	return printJSON(features.Features{
		OCIVersionMin: "1.0.0",
		OCIVersionMax: specs.Version,
		Linux:         linux,
		Hooks:         configs.KnownHookNames(),
		MountOptions:  specconv.KnownMountOptions(),
		Annotations: map[string]string{
			"podinit/version": c.version,
			"org.opencontainers.runc.checkpoint.enabled": "false",
		},
		PotentiallyUnsafeConfigAnnotations: []string{"bundle", "org.systemd.property."},
	}, "    ")
}

func (c *call) spec() error {
	dir, rootless := c.text(
		"bundle b",
		".",
		"the bundle's `directory`",
	), c.toggle(
		"rootless",
		"write one that needs no privilege",
	)
	if _, err := c.operands(0, 0); err != nil {
		return err
	}
	spec := specconv.Example()
	spec.Hostname = "podinit"
	if *rootless {
		specconv.ToRootless(spec)
	}
	text, err := json.MarshalIndent(spec, "", "\t")
	if err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(*dir, "config.json"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, '\n'))
	return errors.Join(err, file.Close())
}
