package manifest

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// ComposeKind is the Kind of a workload that is a Compose service.
const ComposeKind = "Compose"

// These are the labels that Compose gives a container.
const (
	ComposeProjectLabel = "com.docker.compose.project"
	ComposeServiceLabel = "com.docker.compose.service"
)

// AnonymousClaimPrefix begins the name of the claim of each anonymous volume.
const AnonymousClaimPrefix = "anonymous."

// ComposeSpec says how many containers a Compose service has, and how they are replaced. Each is a pod of one app.
type ComposeSpec struct {
	Replicas int `json:"replicas"`
	// StartFirst keeps a container until its replacement is ready.
	StartFirst bool `json:"startFirst,omitempty"`
	// Parallelism is how many are replaced at once, or 0 for all.
	Parallelism int `json:"parallelism,omitempty"`
	// DelaySeconds is how long a replacement must be ready before the update goes on.
	DelaySeconds Seconds `json:"delaySeconds,omitempty"`
}

// ComposeTemplateVersion is that of ComposeTemplate's stored form.
const ComposeTemplateVersion = 1

// A ComposeTemplate is a Compose service with its variables and files already read, so that making a pod needs
// neither the Compose loader nor the user's environment. Its JSON is stored, and holds secrets.
type ComposeTemplate struct {
	Version int `json:"version"`
	// Pod is a native manifest.
	Pod       json.RawMessage `json:"pod"`
	Container Container       `json:"container"`
	// Attachments lack the names of the single container.
	Attachments []Attachment `json:"attachments,omitempty"`
	// PodPrefix and a replica's number make a pod's name. AliasPrefix and that number make the name that Docker would
	// give the container, unless the service names it.
	PodPrefix   string `json:"podPrefix"`
	AliasPrefix string `json:"aliasPrefix,omitempty"`
}

// PodName is as in "web-1".
func (t *ComposeTemplate) PodName(replica int) string {
	return WithSuffix(t.PodPrefix, "-"+strconv.Itoa(replica))
}

// Container is what a Compose service says of its pod that no native field can.
type Container struct {
	// Service is the workload's name.
	Service string `json:"service"`
	// Files names, among the service's, the directory that keeps what the container writes to its root.
	Files string `json:"files,omitempty"`

	// NoEntrypoint drops the image's entrypoint, and Unset those of its variables.
	NoEntrypoint bool     `json:"noEntrypoint,omitempty"`
	Unset        []string `json:"unset,omitempty"`
	// HealthCheck takes what it leaves out from the image's.
	HealthCheck *HealthCheck `json:"healthCheck,omitempty"`
	// RestartsUnhealthy restarts a container that has been healthy and no longer is.
	RestartsUnhealthy bool `json:"restartsUnhealthy,omitempty"`
	// Groups are supplementary groups to look up in the container's root.
	Groups []string `json:"groups,omitempty"`
	// Volumes are by the names of the pod's.
	Volumes map[string]ContainerVolume `json:"volumes,omitempty"`

	// HostNames stand in /etc/hosts for the host's address.
	HostNames []string `json:"hostNames,omitempty"`
	// NoNetwork leaves the pod only loopback. NetworkOf names the workload whose pod's network it shares.
	NoNetwork bool   `json:"noNetwork,omitempty"`
	NetworkOf string `json:"networkOf,omitempty"`
}

// ContainerVolume adds to one of a Compose pod's volumes.
type ContainerVolume struct {
	// An Anonymous claim gets its name when the pod is made. An External one is in the default namespace.
	Anonymous bool `json:"anonymous,omitempty"`
	External  bool `json:"external,omitempty"`
	// NoCopy keeps the image's files out of an empty claim.
	NoCopy bool `json:"noCopy,omitempty"`
	// NoExec is for an emptyDir in memory.
	NoExec bool `json:"noExec,omitempty"`
	// UID and GID own the files of a `files` volume.
	UID ID `json:"uid,omitempty"`
	GID ID `json:"gid,omitempty"`
}

// Volume returns what is added to a volume. It may be called on a nil Container.
func (c *Container) Volume(name string) ContainerVolume {
	if c == nil {
		return ContainerVolume{}
	}
	return c.Volumes[name]
}

// ClaimNamespace returns the namespace that one of the pod's claims is in.
func (p *Pod) ClaimNamespace(claim *Claim) string { return cmp.Or(claim.Namespace, p.Namespace) }

// overImage returns the image as the container changes it. Doing so twice changes no more.
func (c *Container) overImage(image *Image) *Image {
	changed := *image
	if c.NoEntrypoint {
		changed.Entrypoint = nil
	}
	changed.Env = slices.DeleteFunc(slices.Clone(image.Env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(c.Unset, name)
	})
	if own := c.HealthCheck; own != nil {
		base := cmp.Or(image.HealthCheck, &HealthCheck{})
		changed.HealthCheck = &HealthCheck{
			Command:       own.Command,
			Interval:      cmp.Or(own.Interval, base.Interval),
			Timeout:       cmp.Or(own.Timeout, base.Timeout),
			StartPeriod:   cmp.Or(own.StartPeriod, base.StartPeriod),
			StartInterval: cmp.Or(own.StartInterval, base.StartInterval),
			Retries:       cmp.Or(own.Retries, base.Retries),
		}
		if len(own.Command) == 0 {
			changed.HealthCheck.Command = base.Command
		}
		if len(changed.HealthCheck.Command) == 0 {
			changed.HealthCheck = nil
		}
	}
	return &changed
}
