package config

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/systemd"
	"podinit/manifest"
)

// forbidden is what the operator's `allow` turns off.
type forbidden struct {
	privileged, unconfined, addedCapabilities, hostNamespaces, hostPaths bool
}

func (r *configReader) forbidden(s setting) (f forbidden) {
	deny := func(flag *bool) func(setting) { return func(s setting) { *flag = !r.boolean(s) } }
	r.fields(s, map[string]func(setting){
		"privileged": deny(
			&f.privileged,
		),
		"unconfined":        deny(&f.unconfined),
		"addedCapabilities": deny(&f.addedCapabilities),
		"hostNamespaces":    deny(&f.hostNamespaces),
		"hostPaths":         deny(&f.hostPaths),
	})
	return f
}

func (r *configReader) pathsInApp(s setting) (paths []string) {
	r.items(s, func(item setting) {
		paths = append(paths, path.Clean(item.node.Value))
		if !path.IsAbs(item.node.Value) || paths[len(paths)-1] == "/" {
			r.fail(item, "must be an absolute path below /")
		}
	})
	return paths
}

func (r *configReader) cgroupParent(s setting) (cgroup, slice string) {
	switch name := s.node.Value; {
	case path.IsAbs(name) && path.Clean(name) == name:
		return name, ""
	case path.Ext(name) != ".slice" || strings.Contains(name, "/"):
		r.fail(s, "must be a cgroup's path, such as /pods, or a systemd slice, such as pods.slice")
	case !systemd.Booted():
		r.fail(s, "is a slice, but systemd does not run this host; write a cgroup's path, such as /pods")
	}
	return "", s.node.Value
}

func (r *configReader) mountPropagation(s setting) (follow bool) {
	follow = s.node.Value == "HostToContainer"
	if !follow && s.node.Value != "None" {
		r.fail(s, "must be None or HostToContainer")
	}
	return follow
}

// Admit refuses a pod that does what the operator's `allow` forbids. It looks at the model that every
// format compiles to, so no format has a way round it.
func (config *Config) Admit(pod *manifest.Pod) (faults error) {
	f := config.forbidden
	refuse := func(when bool, key, owner, what string) {
		if when {
			faults = errors.Join(faults, fmt.Errorf("%s%s is forbidden by the operator's allow.%s", owner, what, key))
		}
	}
	refuse(f.hostNamespaces && pod.HostNetwork, "hostNamespaces", "", "the host's network")
	refuse(f.hostNamespaces && pod.HostIPC, "hostNamespaces", "", "hostIPC")
	refuse(f.hostPaths && pod.HostIPC, "hostPaths", "", "hostIPC, which shares the host's /dev/shm,")
	for _, volume := range pod.Volumes {
		refuse(f.hostPaths && volume.HostPath != nil, "hostPaths", fmt.Sprintf("volume %q: ", volume.Name), "hostPath")
	}
	for _, app := range pod.Apps {
		owner, context := fmt.Sprintf("app %q: ", app.Name), &app.SecurityContext
		if context.Privileged {
			refuse(f != forbidden{}, "*", owner, "privileged, which leads to everything else,")
			continue
		}
		refuse(f.hostPaths && app.Image == "", "hostPaths", owner, "a root that is not an image")
		refuse(
			f.unconfined && context.SeccompProfile.Type != manifest.RuntimeDefault,
			"unconfined",
			owner,
			"a seccompProfile other than RuntimeDefault",
		)
		refuse(
			f.unconfined && (context.MaskedPaths != nil || context.ReadonlyPaths != nil),
			"unconfined",
			owner,
			"setting maskedPaths or readonlyPaths",
		)
		refuse(
			f.addedCapabilities && app.OOMScoreAdj != nil && *app.OOMScoreAdj < 0,
			"addedCapabilities",
			owner,
			"an oomScoreAdj below 0",
		)
		for resource, name := range manifest.RlimitNames() {
			var own unix.Rlimit
			if limit, set := app.Rlimits[name]; set && f.addedCapabilities && unix.Getrlimit(resource, &own) == nil {
				refuse(
					uint64(limit.Hard) > own.Max,
					"addedCapabilities",
					owner,
					"raising rlimits."+name+" above podinit's own hard limit",
				)
			}
		}
		for _, capability := range context.Capabilities.Add {
			refuse(
				f.addedCapabilities && !slices.Contains(manifest.DefaultCapabilities(), capability),
				"addedCapabilities",
				owner,
				"the capability "+string(capability),
			)
		}
	}
	return faults
}
