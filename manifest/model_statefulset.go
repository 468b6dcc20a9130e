package manifest

// StatefulSetSpec says which numbered pods to keep, and in what order to start, stop and replace them.
type StatefulSetSpec struct {
	Replicas             int              `json:"replicas"`
	Ordinals             Ordinals         `json:"ordinals,omitzero"`
	PodManagementPolicy  PodManagement    `json:"podManagementPolicy"`
	UpdateStrategy       StatefulStrategy `json:"updateStrategy"`
	MinReadySeconds      Seconds          `json:"minReadySeconds,omitempty"`
	RevisionHistoryLimit int              `json:"revisionHistoryLimit"`
	ClaimRetention       ClaimRetention   `json:"persistentVolumeClaimRetentionPolicy,omitzero"`
	// Claims are the volumeClaimTemplates, of which each pod has a claim of its own.
	Claims []ClaimTemplate `json:"claims,omitempty" decode:"internal"`
}

// ClaimRetention says what becomes of a StatefulSet's claims when it is removed, and when it is scaled down.
type ClaimRetention struct {
	WhenDeleted Retention `json:"whenDeleted,omitempty"`
	WhenScaled  Retention `json:"whenScaled,omitempty"`
}

// A Retention is "Retain" or DeleteClaims. The zero value retains too.
type Retention string

// DeleteClaims deletes the claims, with their data.
const DeleteClaims Retention = "Delete"

// Choices lists the values.
func (Retention) Choices() []string { return []string{"Retain", string(DeleteClaims)} }

// Ordinals say how a StatefulSet's pods are numbered.
type Ordinals struct {
	Start int `json:"start"`
}

// PodManagement says whether a StatefulSet's pods start and stop one at a time.
type PodManagement string

// The pod management policies.
const (
	OrderedReady PodManagement = "OrderedReady"
	ParallelPods PodManagement = "Parallel"
)

func (PodManagement) Choices() []string { return []string{"OrderedReady", "Parallel"} }

// UpdateType says what makes a pod of a StatefulSet or a DaemonSet give way to a new revision.
type UpdateType string

// The types of update.
const (
	UpdateRolling  UpdateType = "RollingUpdate"
	UpdateOnDelete UpdateType = "OnDelete"
)

func (UpdateType) Choices() []string { return []string{"RollingUpdate", "OnDelete"} }

// StatefulStrategy says how a StatefulSet goes from one revision to the next.
type StatefulStrategy struct {
	Type          UpdateType     `json:"type"`
	RollingUpdate StatefulBounds `json:"rollingUpdate,omitzero"`
}

// StatefulBounds limit a StatefulSet's rolling update.
type StatefulBounds struct {
	// Partition is how many pods, from the first ordinal on, stay at the earlier revision.
	Partition      int   `json:"partition,omitempty"`
	MaxUnavailable Share `json:"maxUnavailable,omitempty"`
}

// ClaimTemplate is what podinit acts on in one of the volumeClaimTemplates.
type ClaimTemplate struct {
	Name       string     `json:"name"`
	AccessMode AccessMode `json:"accessMode,omitempty"`
}

// DaemonSetSpec says how to replace the one pod that a DaemonSet has on this machine.
type DaemonSetSpec struct {
	UpdateStrategy       DaemonStrategy `json:"updateStrategy"`
	MinReadySeconds      Seconds        `json:"minReadySeconds,omitempty"`
	RevisionHistoryLimit int            `json:"revisionHistoryLimit"`
}

// DaemonStrategy says how a DaemonSet goes from one revision to the next.
type DaemonStrategy struct {
	Type          UpdateType    `json:"type"`
	RollingUpdate RolloutBounds `json:"rollingUpdate,omitzero"`
}

// Surges reports whether the new pod is to start before the old one stops.
func (s DaemonStrategy) Surges() bool {
	return s.Type == UpdateRolling && s.RollingUpdate.MaxSurge.Of(1, true) > 0
}
