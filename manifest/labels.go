package manifest

import (
	"strings"

	"podinit/internal/document"
)

// AppArmorProfile chooses the AppArmor profile of an app's processes.
type AppArmorProfile struct {
	Type AppArmorType `json:"type"`
	// LocalhostProfile is the name of a profile that the host has loaded.
	LocalhostProfile string `json:"localhostProfile,omitempty"`
}

// AppArmorType is the kind of an AppArmorProfile.
type AppArmorType string

// The kinds of AppArmor profile.
const (
	AppArmorDefault    AppArmorType = "RuntimeDefault"
	AppArmorUnconfined AppArmorType = "Unconfined"
	AppArmorLocalhost  AppArmorType = "Localhost"
)

func (AppArmorType) Choices() []string { return []string{"RuntimeDefault", "Unconfined", "Localhost"} }

// Confines reports whether p, which may be nil, asks for a profile.
func (p *AppArmorProfile) Confines() bool { return p != nil && p.Type != AppArmorUnconfined }

// SELinuxOptions are the parts of an app's SELinux label. The host's policy gives those that are empty.
type SELinuxOptions struct {
	User  string `json:"user,omitempty"`
	Role  string `json:"role,omitempty"`
	Type  string `json:"type,omitempty"`
	Level string `json:"level,omitempty"`
}

// Confines reports whether o, which may be nil, asks for a label.
func (o *SELinuxOptions) Confines() bool { return o != nil && *o != SELinuxOptions{} }

// HasOwnUsers reports whether the pod's apps are in a user namespace of the pod's own.
func (p *Pod) HasOwnUsers() bool { return p.HostUsers != nil && !*p.HostUsers }

// checkLabels checks those of the pod's securityContext, or of an app's. What an app inherits is checked once.
func (v *validator) checkLabels(context document.Place, profile *AppArmorProfile, options *SELinuxOptions) {
	at := context.Field("appArmorProfile")
	switch name := at.Field("localhostProfile"); {
	case profile == nil || !at.Written():
	case profile.Type == "":
		v.Errorf(at.Field("type"), "is required: RuntimeDefault, Unconfined or Localhost")
	case profile.Type != AppArmorLocalhost && profile.LocalhostProfile != "":
		v.Unreadablef(name, "is used only with `type: Localhost`")
	case profile.Type == AppArmorLocalhost && strings.TrimSpace(profile.LocalhostProfile) == "":
		v.Errorf(name, "is required with `type: Localhost`: the name of a profile that the host has loaded")
	case strings.ContainsAny(profile.LocalhostProfile, "\x00\n"):
		v.Errorf(name, "must be one line")
	}
	if at = context.Field("seLinuxOptions"); options == nil || !at.Written() {
		return
	}
	// A part must not run into the next, nor out of the mount option that it is quoted in.
	const word = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	for _, part := range []struct{ field, value, allowed, example string }{
		{"user", options.User, word, "system_u"},
		{"role", options.Role, word, "system_r"},
		{"type", options.Type, word, "container_t"},
		{"level", options.Level, word + ":,", "s0:c1,c2"},
	} {
		if strings.Trim(part.value, part.allowed) != "" {
			v.Errorf(at.Field(part.field), "%q is not an SELinux %s, such as %s", part.value, part.field, part.example)
		}
	}
}

// checkOwnUsers refuses what the root of a user namespace could not own, as Kubernetes does.
func (v *validator) checkOwnUsers() {
	if p := v.pod; p.HasOwnUsers() && (p.HostNetwork || p.HostIPC) {
		v.Errorf(p.at.Field("hostUsers"), "false cannot be combined with the host's network or IPC namespace")
	}
}

// checkUnlabelled refuses labels in a run without isolation.
func (v *validator) checkUnlabelled(owner document.Place, profile *AppArmorProfile, options *SELinuxOptions) {
	context := owner.Field("securityContext")
	appArmor, seLinux := context.Field("appArmorProfile"), context.Field("seLinuxOptions")
	// A profile that was not written here is the pod's, or comes from an annotation.
	isOwn := appArmor.Written() || profile != v.pod.SecurityContext.AppArmorProfile
	v.needsIsolation(profile.Confines() && isOwn, appArmor, onTheContainer)
	v.needsIsolation(options.Confines() && seLinux.Written(), seLinux, onTheContainer)
}
