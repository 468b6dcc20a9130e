package config

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/document"
	"podinit/manifest"
)

// allowSection is the operator's `allow`. What it leaves out is allowed.
type allowSection struct {
	AddedCapabilities *bool            `json:"addedCapabilities"`
	Devices           *[]devicePattern `json:"devices"`
	HostNamespaces    *bool            `json:"hostNamespaces"`
	HostPaths         *bool            `json:"hostPaths"`
	Privileged        *bool            `json:"privileged"`
	Unconfined        *bool            `json:"unconfined"`
}

// forbidden is what the operator's `allow` turns off.
type forbidden struct {
	privileged, unconfined, addedCapabilities, hostNamespaces, hostPaths bool
	// allowedDevices is nil unless the operator lists them.
	allowedDevices *[]devicePattern
}

// A devicePattern matches the hostPath of a device.
type devicePattern string

func (p *devicePattern) Decode(d *document.Decoder, at document.Place) {
	*p = devicePattern(at.Text())
	if _, err := path.Match(at.Text(), ""); err != nil || !strings.HasPrefix(at.Text(), "/dev/") {
		d.Errorf(at, "must be a path under /dev, or a pattern such as /dev/dri/renderD*")
	}
}

// allowsDevice is for an operator who forbids something. A disk or /dev/mem would lead round any
// rule, so a device must then be listed.
func (f forbidden) allowsDevice(hostPath string) bool {
	return f.allowedDevices != nil && slices.ContainsFunc(*f.allowedDevices, func(pattern devicePattern) bool {
		matches, _ := path.Match(string(pattern), hostPath)
		return matches
	})
}

func (s *allowSection) forbidden() forbidden {
	isOff := func(allowed *bool) bool { return allowed != nil && !*allowed }
	return forbidden{
		privileged:        isOff(s.Privileged),
		unconfined:        isOff(s.Unconfined),
		addedCapabilities: isOff(s.AddedCapabilities),
		hostNamespaces:    isOff(s.HostNamespaces),
		hostPaths:         isOff(s.HostPaths),
		allowedDevices:    s.Devices,
	}
}

// Admit refuses a pod that does what the operator's `allow` forbids. It looks at the model that every
// format compiles to, so no format has a way round it.
func (config *Config) Admit(pod *manifest.Pod) error {
	var errs []error
	f := config.forbidden
	if f.hostNamespaces && pod.HostNetwork {
		errs = append(errs, refusal("the host's network", "hostNamespaces"))
	}
	if f.hostNamespaces && pod.HostIPC {
		errs = append(errs, refusal("hostIPC", "hostNamespaces"))
	}
	if f.hostPaths && pod.HostIPC {
		errs = append(errs, refusal("hostIPC, which shares the host's /dev/shm,", "hostPaths"))
	}
	for _, volume := range pod.Volumes {
		if f.hostPaths && volume.HostPath != nil {
			errs = append(errs, refusal(fmt.Sprintf("volume %q: hostPath", volume.Name), "hostPaths"))
		}
	}
	for _, app := range pod.Apps {
		errs = append(errs, f.refusalsOf(app)...)
	}
	return errors.Join(errs...)
}

func refusal(what, key string) error {
	return fmt.Errorf("%s is forbidden by the operator's allow.%s", what, key)
}

// refusalsOf lists what the app asks for that is forbidden.
func (f forbidden) refusalsOf(app *manifest.App) (errs []error) {
	if f == (forbidden{}) {
		return nil
	}
	refuse := func(what, key string) { errs = append(errs, refusal(fmt.Sprintf("app %q: %s", app.Name, what), key)) }
	context := &app.SecurityContext
	if context.Privileged {
		refuse("privileged, which leads to everything else,", "*")
		return errs
	}
	for _, device := range app.Devices {
		if !f.allowsDevice(device.HostPath) {
			refuse("the device "+device.HostPath+", which is not listed,", "devices")
		}
	}
	if f.hostPaths && app.Image == "" {
		refuse("a root that is not an image", "hostPaths")
	}
	if f.hostPaths && app.ReadsHostFiles() {
		refuse("an envFile outside its volumes", "hostPaths")
	}
	if f.unconfined && context.SeccompProfile.Type != manifest.RuntimeDefault {
		refuse("a seccompProfile other than RuntimeDefault", "unconfined")
	}
	if f.unconfined && (context.MaskedPaths != nil || context.ReadonlyPaths != nil) {
		refuse("setting maskedPaths or readonlyPaths", "unconfined")
	}
	if !f.addedCapabilities {
		return errs
	}
	if app.OOMScoreAdj != nil && *app.OOMScoreAdj < 0 {
		refuse("an oomScoreAdj below 0", "addedCapabilities")
	}
	for resource, name := range manifest.RlimitNames() {
		var own unix.Rlimit
		limit, set := app.Rlimits[name]
		if set && unix.Getrlimit(resource, &own) == nil && uint64(limit.Hard) > own.Max {
			refuse("raising rlimits."+name+" above podinit's own hard limit", "addedCapabilities")
		}
	}
	for _, capability := range context.Capabilities.Add {
		if !slices.Contains(manifest.DefaultCapabilities(), capability) {
			refuse("the capability "+string(capability), "addedCapabilities")
		}
	}
	return errs
}
