package manifest

import "slices"

// Env is an app's environment, in order. A manifest may write it as a map.
type Env []EnvVar

// EnvVar is one variable; its value may refer to earlier ones as $(NAME).
type EnvVar struct {
	Name  string  `json:"name"`
	Value Literal `json:"value"`
	// Default, if set, is the value unless podinit's environment, an `envFile` or -e gives one.
	Default *Literal `json:"default,omitempty"`
	// Secret keeps the value out of reports.
	Secret bool `json:"secret,omitempty"`
	// StatusField, such as "status.podIP", gives the value once the pod has joined its network.
	StatusField string `json:"-" decode:"internal"`
}

// text is the variable's value or default, as it is written.
func (v *EnvVar) text() string {
	if v.Default != nil {
		return string(*v.Default)
	}
	return string(v.Value)
}

// Literal is text that a manifest may also write as a bare number or boolean.
type Literal string

// Port names a port that an app listens on.
type Port struct {
	Name          string   `json:"name,omitempty"`
	ContainerPort int      `json:"containerPort"`
	Protocol      Protocol `json:"protocol,omitempty"`
	// HostPort, unless 0, is forwarded to ContainerPort from HostIP, or from every address.
	HostPort int    `json:"hostPort,omitempty"`
	HostIP   string `json:"hostIP,omitempty"`
	// Count is the length of the range that starts at ContainerPort.
	Count int `json:"count,omitempty"`
	// SocketActivated has podinit listen, and pass the sockets as LISTEN_FDS.
	SocketActivated bool `json:"socketActivated,omitempty"`
}

// Resources are the cgroup settings of an app, or of all apps together.
type Resources struct {
	Limits   ResourceList `json:"limits,omitzero"`
	Requests ResourceList `json:"requests,omitzero"`
}

// ResourceList holds an amount of each resource; an empty one is unset.
type ResourceList struct {
	CPU    Quantity `json:"cpu,omitempty"`
	Memory Quantity `json:"memory,omitempty"`
	Pids   Quantity `json:"pids,omitempty"`
}

// Rlimit is one setrlimit(2) pair. A manifest may write one value for both.
type Rlimit struct {
	Soft RlimitValue `json:"soft"`
	Hard RlimitValue `json:"hard"`
}

// RlimitValue is a limit, or Unlimited.
type RlimitValue int64

// Unlimited is RLIM_INFINITY.
const Unlimited RlimitValue = -1

// PodSecurityContext gives the defaults for each app's SecurityContext.
type PodSecurityContext struct {
	RunAsUser          *ID              `json:"runAsUser,omitempty"`
	RunAsGroup         *ID              `json:"runAsGroup,omitempty"`
	RunAsNonRoot       *bool            `json:"runAsNonRoot,omitempty"`
	SupplementalGroups []ID             `json:"supplementalGroups,omitempty"`
	FSGroup            *ID              `json:"fsGroup,omitempty"`
	SeccompProfile     *SeccompProfile  `json:"seccompProfile,omitempty"`
	AppArmorProfile    *AppArmorProfile `json:"appArmorProfile,omitempty"`
	SELinuxOptions     *SELinuxOptions  `json:"seLinuxOptions,omitempty"`
	Sysctls            []Sysctl         `json:"sysctls,omitempty"`

	SupplementalGroupsPolicy GroupsPolicy        `json:"supplementalGroupsPolicy,omitempty"`
	FSGroupChangePolicy      FSGroupChangePolicy `json:"fsGroupChangePolicy,omitempty"`
}

// Sysctl sets a kernel parameter of the pod's network or IPC namespace. After
// loading, the name is dotted, and a "/" in it stands for a dot in a file's name.
type Sysctl struct {
	Name  string `json:"name"`
	Value string `json:"value" decode:"literal"`
}

// SecurityContext says who an app runs as and what it may do.
type SecurityContext struct {
	RunAsUser                *ID              `json:"runAsUser,omitempty"`
	RunAsGroup               *ID              `json:"runAsGroup,omitempty"`
	RunAsNonRoot             *bool            `json:"runAsNonRoot,omitempty"`
	ReadOnlyRootFilesystem   bool             `json:"readOnlyRootFilesystem,omitempty"`
	AllowPrivilegeEscalation *bool            `json:"allowPrivilegeEscalation,omitempty"`
	Privileged               bool             `json:"privileged,omitempty"`
	Capabilities             Capabilities     `json:"capabilities,omitzero"`
	SeccompProfile           *SeccompProfile  `json:"seccompProfile,omitempty"`
	AppArmorProfile          *AppArmorProfile `json:"appArmorProfile,omitempty"`
	SELinuxOptions           *SELinuxOptions  `json:"seLinuxOptions,omitempty"`

	// User and Group are each a name or number to look up in the app's root, or
	// the absolute path of a file there, for its owner. RunAsUser and RunAsGroup win.
	User  string `json:"user,omitempty" decode:"literal"`
	Group string `json:"group,omitempty" decode:"literal"`
	// SupplementalGroups add to the pod's.
	SupplementalGroups []ID `json:"supplementalGroups,omitempty"`
	// AmbientCapabilities are kept by an app that is not root.
	AmbientCapabilities []Capability `json:"ambientCapabilities,omitempty"`
	// MaskedPaths and ReadonlyPaths replace the default lists unless they are nil.
	MaskedPaths   *[]string `json:"maskedPaths,omitempty"`
	ReadonlyPaths *[]string `json:"readonlyPaths,omitempty"`
}

// ID is a user or group id.
type ID uint32

// Capabilities changes the default set.
type Capabilities struct {
	Add  []Capability `json:"add,omitempty"`
	Drop []Capability `json:"drop,omitempty"`
}

// SeccompProfile chooses an app's syscall filter.
type SeccompProfile struct {
	Type             SeccompType `json:"type"`
	LocalhostProfile string      `json:"localhostProfile,omitempty"`
	// Profile is JSON in Docker's format, for the type Inline.
	Profile string `json:"profile,omitempty"`
}

// holds reports whether the capability is in the app's bounding set.
func (s *SecurityContext) holds(c Capability) bool {
	add, drop := s.Capabilities.Add, s.Capabilities.Drop
	inBase := slices.Contains(add, AllCapabilities) || slices.Contains(DefaultCapabilities(), c)
	return s.Privileged ||
		(!slices.Contains(drop, c) && (slices.Contains(add, c) || (inBase && !slices.Contains(drop, AllCapabilities))))
}

// CanPtrace reports whether the app holds CAP_SYS_PTRACE without being
// privileged. Such an app could take over PID 1, so it must not see it.
func (s *SecurityContext) CanPtrace() bool {
	grants := func(c Capability) bool {
		return slices.Contains(s.Capabilities.Add, c) && !slices.Contains(s.Capabilities.Drop, c)
	}
	dropped := slices.Contains(s.Capabilities.Drop, "SYS_PTRACE")
	return !s.Privileged && !dropped && (grants("SYS_PTRACE") || grants(AllCapabilities))
}
