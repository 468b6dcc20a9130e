package runc

import (
	"github.com/opencontainers/runc/libcontainer/capabilities"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"
)

// Features returns what podinit-oci supports. They are libcontainer's, since it
// takes whatever the fast engine does not.
func (Bundles) Features(version string) *features.Features {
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
	return &features.Features{
		OCIVersionMin: "1.0.0",
		OCIVersionMax: specs.Version,
		Linux:         linux,
		Hooks:         configs.KnownHookNames(),
		MountOptions:  specconv.KnownMountOptions(),
		Annotations: map[string]string{
			"podinit/version": version,
			"org.opencontainers.runc.checkpoint.enabled": "false",
		},
		PotentiallyUnsafeConfigAnnotations: []string{"bundle", "org.systemd.property."},
	}
}

// ExampleSpec returns a config to start from.
func (Bundles) ExampleSpec(rootless bool) *specs.Spec {
	spec := specconv.Example()
	spec.Hostname = "podinit"
	if rootless {
		specconv.ToRootless(spec)
	}
	return spec
}
