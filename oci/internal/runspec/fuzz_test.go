package runspec_test

import (
	"encoding/json"
	"path"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/runspec"
)

// FuzzBundle holds what the fast engine would take to the rules that it relies on. A Pod's author chooses much
// of a bundle: its mounts' paths, sysctls, labels and devices.
func FuzzBundle(f *testing.F) {
	f.Add(`{"root": {"path": "rootfs"}, "process": {"args": ["a"], "execCPUAffinity": {"final": "0-1"}},
		"mounts": [{"destination": "/dev", "type": "tmpfs", "options": ["uid=1", "ro"]},
			{"destination": "v", "source": "v", "options": ["rbind", "ridmap", "rro"]}],
		"linux": {"namespaces": [{"type": "mount"}, {"type": "user"}, {"type": "ipc"}], "cgroupsPath": "a/../b",
			"uidMappings": [{"hostID": 9, "size": 2}], "mountLabel": "u:r:t:s0:c1,c2", "sysctl": {"kernel/sem": "1"},
			"devices": [{"path": "/dev/a", "type": "c"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var spec specs.Spec
		if json.Unmarshal([]byte(text), &spec) != nil || spec.Root == nil || spec.Process == nil || spec.Linux == nil {
			return
		}
		config, err := runspec.Parse(&spec, "/bundle")
		if err != nil || runspec.Obstacle(&spec, config) != "" || runspec.Check(&spec) != nil {
			return
		}
		if name := runspec.CgroupName(spec.Linux, "id"); strings.Contains("/"+name+"/", "/../") {
			t.Errorf("the cgroup %q leads upwards", name)
		}
		if strings.Contains(config.MountLabel, `"`) {
			t.Errorf("the label %q could end its option", config.MountLabel)
		}
		ids := &runspec.IDMaps{Users: spec.Linux.UIDMappings, Groups: spec.Linux.GIDMappings}
		for _, m := range config.Mounts {
			if m.Destination != path.Join("/", m.Destination) || m.IsBind() && !path.IsAbs(m.Source) {
				t.Errorf("the paths of %+v are not settled", m)
			}
			if m.IDMapped && !config.Namespaces.Has(specs.UserNamespace) {
				t.Errorf("%+v has no ids to be mapped to", m)
			}
			if mapped := ids.HostOptions(m.Data); strings.Count(mapped, ",") != strings.Count(m.Data, ",") {
				t.Errorf("the options %q have become %q", m.Data, mapped)
			}
		}
	})
}
