package manifest

import (
	"cmp"
	"fmt"
	"strings"

	"podinit/internal/document"
)

// An Enum is a string type with a fixed set of values. Each choice is the canonical spelling, then any others after
// "|".
type Enum interface{ Choices() []string }

// parseEnum ignores case, "_" and "-", since Kubernetes, appc and OTP each
// spell the same words their own way.
func parseEnum(e Enum, text string) (string, error) {
	var canonical, all []string
	folded := document.Fold(text)
	for _, choice := range e.Choices() {
		spellings := strings.Split(choice, "|")
		for _, spelling := range spellings {
			if spelling == text || (spelling != "" && document.Fold(spelling) == folded) {
				return spellings[0], nil
			}
		}
		all = append(all, spellings...)
		if name := cmp.Or(spellings...); name != "" {
			canonical = append(canonical, name)
		}
	}
	return "", fmt.Errorf("%q is not one of %s%s", text, strings.Join(canonical, ", "), document.DidYouMean(text, all))
}

// ExitPolicy says which final exit of a main app stops the pod.
type ExitPolicy string

// The exit policies.
const (
	UntilAll     ExitPolicy = "untilAll"
	OnAny        ExitPolicy = "onAny"
	OnAnyFailure ExitPolicy = "onAnyFailure"
)

func (ExitPolicy) Choices() []string { return []string{"untilAll", "onAny", "onAnyFailure"} }

// ParseExitPolicy reads an exit policy as a manifest would spell it.
func ParseExitPolicy(text string) (ExitPolicy, error) {
	policy, err := parseEnum(UntilAll, text)
	return ExitPolicy(policy), err
}

// RestartPolicy says which exits lead to a restart.
type RestartPolicy string

// The restart policies.
const (
	Always    RestartPolicy = "Always"
	OnFailure RestartPolicy = "OnFailure"
	Never     RestartPolicy = "Never"
)

func (RestartPolicy) Choices() []string {
	return []string{"Always|permanent", "OnFailure|transient", "Never|temporary"}
}

// restarts reports whether the policy restarts after a failure or a success.
func (p RestartPolicy) restarts(failed bool) bool { return p == Always || (p == OnFailure && failed) }

// ExecPolicy is RestartPolicy said in the positive. Loading turns it into one.
type ExecPolicy string

func (ExecPolicy) Choices() []string { return []string{"runForever", "runToCompletion", "runOnce"} }

// RestartPolicy translates the policy. It is empty if p is.
func (p ExecPolicy) RestartPolicy() RestartPolicy {
	switch p {
	case "runForever":
		return Always
	case "runToCompletion":
		return OnFailure
	case "runOnce":
		return Never
	}
	return ""
}

// Reaction is the answer to one exit of an app.
type Reaction string

// The reactions.
const (
	Nothing    Reaction = "nothing"
	Restart    Reaction = "restart"
	RestartAll Reaction = "restartAll"
	StopPod    Reaction = "stopPod"
)

func (Reaction) Choices() []string { return []string{"nothing", "restart", "restartAll", "stopPod"} }

// Restarts reports whether the reaction runs the app again.
func (r Reaction) Restarts() bool { return r == Restart || r == RestartAll }

// RuleAction is the reaction of a RestartRule, as Kubernetes spells it.
type RuleAction string

func (RuleAction) Choices() []string { return []string{"Restart", "RestartAllContainers|restartAll"} }

// Reaction translates the action.
func (a RuleAction) Reaction() Reaction {
	if a == "Restart" {
		return Restart
	}
	return RestartAll
}

// Operator says whether ExitCodes lists the members of its set or the others.
type Operator string

// The operators.
const (
	In    Operator = "In"
	NotIn Operator = "NotIn"
)

func (Operator) Choices() []string { return []string{"In", "NotIn"} }

// Role is an app's part in the pod's life.
type Role string

// The roles.
const (
	Main    Role = "main"
	Init    Role = "init"
	Sidecar Role = "sidecar"
)

func (Role) Choices() []string { return []string{"main", "init", "sidecar"} }

// Strategy says which members of a group restart with the one that ended.
type Strategy string

// The strategies.
const (
	OneForOne  Strategy = "one_for_one"
	OneForAll  Strategy = "one_for_all"
	RestForOne Strategy = "rest_for_one"
)

func (Strategy) Choices() []string { return []string{"one_for_one", "one_for_all", "rest_for_one"} }

// AutoShutdown says when the end of significant members ends their group.
type AutoShutdown string

// The kinds of automatic shutdown.
const (
	NeverShutDown  AutoShutdown = "never"
	AnySignificant AutoShutdown = "any_significant"
	AllSignificant AutoShutdown = "all_significant"
)

func (AutoShutdown) Choices() []string {
	return []string{"never", "any_significant", "all_significant"}
}

// MessagePolicy says where an app's termination message comes from.
type MessagePolicy string

// FallbackToLogsOnError uses the last output of a failed run that left no message.
const FallbackToLogsOnError MessagePolicy = "FallbackToLogsOnError"

func (MessagePolicy) Choices() []string { return []string{"File", "FallbackToLogsOnError"} }

// Medium is where an EmptyDir is stored; empty means on disk.
type Medium string

// Memory stores an EmptyDir in a tmpfs.
const Memory Medium = "Memory"

func (Medium) Choices() []string { return []string{"|Disk", "Memory"} }

// HostPathType says what must be at a HostPath; empty means anything.
type HostPathType string

// The types that make what is missing.
const (
	DirectoryOrCreate HostPathType = "DirectoryOrCreate"
	FileOrCreate      HostPathType = "FileOrCreate"
)

func (HostPathType) Choices() []string {
	return []string{"", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice"}
}

// SeccompType is the kind of a SeccompProfile.
type SeccompType string

// The kinds of seccomp profile.
const (
	RuntimeDefault SeccompType = "RuntimeDefault"
	Unconfined     SeccompType = "Unconfined"
	Localhost      SeccompType = "Localhost"
	Inline         SeccompType = "Inline"
)

func (SeccompType) Choices() []string {
	return []string{"RuntimeDefault", "Unconfined", "Localhost", "Inline"}
}

// Protocol is a port's transport.
type Protocol string

func (Protocol) Choices() []string { return []string{"TCP", "UDP", "SCTP"} }

// Scheme is HTTP or HTTPS.
type Scheme string

func (Scheme) Choices() []string { return []string{"HTTP", "HTTPS"} }

// Dialect names the format that a pod was written in. Pod.Rules says what follows from it.
type Dialect string

// The dialects.
const (
	Native     Dialect = ""
	Kubernetes Dialect = "kubernetes"
	Appc       Dialect = "appc"
	Compose    Dialect = "compose"
)

func (Dialect) Choices() []string { return []string{"|native", "kubernetes", "appc", "compose"} }

// PullPolicy says when an image is fetched from its registry.
type PullPolicy string

// The pull policies.
const (
	PullAlways       PullPolicy = "Always"
	PullIfNotPresent PullPolicy = "IfNotPresent"
	PullNever        PullPolicy = "Never"
)

func (PullPolicy) Choices() []string { return []string{"Always", "IfNotPresent", "Never"} }

// DNSPolicy says what a DNSConfig adds to: the host's resolver, unless it is DNSNone.
type DNSPolicy string

// DNSNone uses the DNSConfig alone.
const DNSNone DNSPolicy = "None"

func (DNSPolicy) Choices() []string {
	return []string{"Default", "ClusterFirst", "ClusterFirstWithHostNet", "None"}
}

// GroupsPolicy says whether a user's groups in the app's /etc/group count.
type GroupsPolicy string

// StrictGroups gives an app only the groups that the manifest names.
const StrictGroups GroupsPolicy = "Strict"

func (GroupsPolicy) Choices() []string { return []string{"Merge", "Strict"} }
