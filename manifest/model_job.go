package manifest

// JobSpec says how many pods must succeed, and how many may fail.
type JobSpec struct {
	Parallelism int `json:"parallelism"`
	// With no Completions, the pods share a queue, and one success says that it is empty.
	Completions           *int           `json:"completions,omitempty"`
	CompletionMode        CompletionMode `json:"completionMode"`
	BackoffLimit          int            `json:"backoffLimit"`
	BackoffLimitPerIndex  *int           `json:"backoffLimitPerIndex,omitempty"`
	MaxFailedIndexes      *int           `json:"maxFailedIndexes,omitempty"`
	PodFailurePolicy      FailurePolicy  `json:"podFailurePolicy,omitzero"`
	PodReplacementPolicy  JobReplacement `json:"podReplacementPolicy"`
	ActiveDeadlineSeconds *Seconds       `json:"activeDeadlineSeconds,omitempty"`
	Suspend               bool           `json:"suspend,omitempty"`

	// MaxBackoff caps the delay between pods.
	MaxBackoff Seconds `json:"maxBackoff" decode:"internal"`
	// CountsRestarts holds the restarts within live pods to BackoffLimit too.
	CountsRestarts bool `json:"countsRestarts,omitempty" decode:"internal"`
}

// CompletionMode says whether a Job's pods are told apart.
type CompletionMode string

// Indexed needs one success for each index.
const Indexed CompletionMode = "Indexed"

func (CompletionMode) Choices() []string { return []string{"NonIndexed", "Indexed"} }

// JobReplacement says when a Job's pod that was told to stop gives up its place.
type JobReplacement string

// The replacement policies of a Job.
const (
	WhenTerminating JobReplacement = "TerminatingOrFailed"
	WhenFailed      JobReplacement = "Failed"
)

func (JobReplacement) Choices() []string { return []string{"TerminatingOrFailed", "Failed"} }

// FailurePolicy judges a failed pod by the first rule that matches.
type FailurePolicy struct {
	Rules []FailureRule `json:"rules,omitempty"`
}

// FailureRule has either OnExitCodes or OnPodConditions.
type FailureRule struct {
	Action          FailureAction      `json:"action"`
	OnExitCodes     *ExitCodeRule      `json:"onExitCodes,omitempty"`
	OnPodConditions []ConditionPattern `json:"onPodConditions,omitempty"`
}

// FailureAction is what a failed pod means for its Job.
type FailureAction string

// The failure actions.
const (
	FailJob   FailureAction = "FailJob"
	FailIndex FailureAction = "FailIndex"
	Ignore    FailureAction = "Ignore"
	Count     FailureAction = "Count"
)

func (FailureAction) Choices() []string { return []string{"FailJob", "FailIndex", "Ignore", "Count"} }

// ExitCodeRule matches the last exit of one container, or of any.
type ExitCodeRule struct {
	ContainerName string   `json:"containerName,omitempty"`
	Operator      Operator `json:"operator"`
	Values        []int    `json:"values" decode:"signed"`
}

// ConditionPattern matches a condition of the failed pod.
type ConditionPattern struct {
	Type   string          `json:"type"`
	Status conditionStatus `json:"status"`
}

// A conditionStatus is the status of one of a pod's conditions.
type conditionStatus string

func (conditionStatus) Choices() []string { return []string{"True", "False", "Unknown"} }

// Allowance is what is left to one pod of its Job's limits. The pod's PID 1 enforces
// it, so that the limits hold while the controller is paused or dead.
type Allowance struct {
	// Restarts is the most restarts of all the pod's apps together, since the pod began.
	Restarts *int `json:"restarts,omitempty"`
	// Seconds is how long the pod may run, from when it gets the allowance.
	Seconds *Seconds `json:"seconds,omitempty"`
}
