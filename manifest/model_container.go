package manifest

import "slices"

// Env is an app's environment, in order. A manifest may write it as a map.
type Env []EnvVar

// EnvVar is one variable; its value may refer to earlier ones as $(NAME).
type EnvVar struct {
	Name  string  `json:"name"`
	Value Literal `json:"value"`
}

// Literal is text that a manifest may also write as a bare number or boolean.
type Literal string

// Port names a port that an app listens on.
type Port struct {
	Name          string   `json:"name,omitempty"`
	ContainerPort int      `json:"containerPort"`
	Protocol      Protocol `json:"protocol,omitempty"`
}

// Volume is storage that apps mount. It has exactly one source.
type Volume struct {
	Name     string    `json:"name"`
	EmptyDir *EmptyDir `json:"emptyDir,omitempty"`
	HostPath *HostPath `json:"hostPath,omitempty"`
}

// EmptyDir is a directory that lives as long as the pod.
type EmptyDir struct {
	Medium    Medium    `json:"medium,omitempty"`
	SizeLimit Quantity  `json:"sizeLimit,omitempty"`
	Mode      *FileMode `json:"mode,omitempty"`
}

// HostPath is a file or directory of the host.
type HostPath struct {
	Path string       `json:"path"`
	Type HostPathType `json:"type,omitempty"`
}

// VolumeMount shows a volume, or a path inside it, to an app.
type VolumeMount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	SubPath   string `json:"subPath,omitempty"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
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
	RunAsUser          *ID             `json:"runAsUser,omitempty"`
	RunAsGroup         *ID             `json:"runAsGroup,omitempty"`
	RunAsNonRoot       *bool           `json:"runAsNonRoot,omitempty"`
	SupplementalGroups []ID            `json:"supplementalGroups,omitempty"`
	FSGroup            *ID             `json:"fsGroup,omitempty"`
	SeccompProfile     *SeccompProfile `json:"seccompProfile,omitempty"`
}

// SecurityContext says who an app runs as and what it may do.
type SecurityContext struct {
	RunAsUser                *ID             `json:"runAsUser,omitempty"`
	RunAsGroup               *ID             `json:"runAsGroup,omitempty"`
	RunAsNonRoot             *bool           `json:"runAsNonRoot,omitempty"`
	ReadOnlyRootFilesystem   bool            `json:"readOnlyRootFilesystem,omitempty"`
	AllowPrivilegeEscalation *bool           `json:"allowPrivilegeEscalation,omitempty"`
	Privileged               bool            `json:"privileged,omitempty"`
	Capabilities             Capabilities    `json:"capabilities,omitzero"`
	SeccompProfile           *SeccompProfile `json:"seccompProfile,omitempty"`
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
