package manifest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
)

// maxIndexes is Kubernetes' limit wherever it must list an unbounded number of them.
const maxIndexes = 100_000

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

func (CompletionMode) choices() []string { return []string{"NonIndexed", "Indexed"} }

// JobReplacement says when a Job's pod that was told to stop gives up its place.
type JobReplacement string

// The replacement policies of a Job.
const (
	WhenTerminating JobReplacement = "TerminatingOrFailed"
	WhenFailed      JobReplacement = "Failed"
)

func (JobReplacement) choices() []string { return []string{"TerminatingOrFailed", "Failed"} }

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

func (FailureAction) choices() []string { return []string{"FailJob", "FailIndex", "Ignore", "Count"} }

// ExitCodeRule matches the last exit of one container, or of any.
type ExitCodeRule struct {
	ContainerName string   `json:"containerName,omitempty"`
	Operator      Operator `json:"operator"`
	Values        []int    `json:"values"`
}

// ConditionPattern matches a condition of the failed pod.
type ConditionPattern struct {
	Type   string          `json:"type"`
	Status conditionStatus `json:"status"`
}

type conditionStatus string

func (conditionStatus) choices() []string { return []string{"True", "False", "Unknown"} }

func (r *workloadReader) readJob() {
	at, readable := r.readSpec()
	if !readable {
		return
	}
	spec := &JobSpec{
		Parallelism:    1,
		CompletionMode: "NonIndexed",
		BackoffLimit:   6,
		MaxBackoff:     *firstSet(r.opts.MaxBackoff, new(Seconds(600))),
	}
	r.w.Job = spec
	if at.Field("backoffLimitPerIndex").Written() {
		spec.BackoffLimit = document.MaxInt
	}
	if !at.Field("parallelism").Written() {
		spec.Completions = new(1)
	}
	r.Decode(at, spec)
	spec.MaxBackoff, spec.ActiveDeadlineSeconds = min(
		spec.MaxBackoff,
		600,
	), firstSet(
		r.opts.Timeout,
		spec.ActiveDeadlineSeconds,
	)
	r.checkJobLimits(at, spec)

	labels := map[string]string{"job-name": r.w.Name, "batch.kubernetes.io/job-name": r.w.Name}
	if spec.CompletionMode == Indexed {
		const key = "batch.kubernetes.io/job-completion-index"
		index := strconv.Itoa(r.instance.Index)
		labels[key], r.replica.annotations = index, map[string]string{key: index}
		if spec.BackoffLimitPerIndex != nil {
			r.replica.annotations["batch.kubernetes.io/job-index-failure-count"] = strconv.Itoa(r.instance.Failures)
		}
		r.replica.env, r.replica.hostname = Env{
			{Name: "JOB_COMPLETION_INDEX", Value: Literal(index)},
		}, WithSuffix(
			r.w.Name,
			"-"+index,
		)
	}
	pod := r.readPod(at.Field("template"), labels)
	r.readSelector(at.Field("selector"), pod)
	if pod == nil {
		return
	}
	if pod.RestartPolicy == Always {
		r.Errorf(
			pod.at.Field("restartPolicy", "execPolicy"),
			"must be Never or OnFailure in a Job; the default is Always",
		)
	}
	spec.CountsRestarts = pod.RestartPolicy == OnFailure && pod.MaxRestarts == nil
	for _, name := range []string{"backoffLimitPerIndex", "podFailurePolicy"} {
		if spec.CountsRestarts && at.Field(name).Written() {
			r.Errorf(
				at.Field(name),
				"counts failed pods, and under `restartPolicy: OnFailure` none would fail; use Never, or give the pod `maxRestarts`",
			)
		}
	}
	for i := range spec.PodFailurePolicy.Rules {
		r.checkFailureRule(at.Field("podFailurePolicy").Field("rules").Index(i), &spec.PodFailurePolicy.Rules[i], pod)
	}
	r.checkSinglePodClaim(at.Field("parallelism"), min(spec.Parallelism, *firstSet(spec.Completions, new(document.MaxInt))), pod)
	r.readPorts(pod)
}

// WithSuffix cuts a name so that the two together are still one.
func WithSuffix(name, suffix string) string {
	return strings.TrimRight(name[:min(len(name), maxLabelLength-len(suffix))], "-") + suffix
}

func (r *workloadReader) checkJobLimits(at document.Place, spec *JobSpec) {
	refuse := func(name string, when bool, why string) {
		if when && !r.Doubtful(at, "completions", "completionMode") {
			r.Errorf(at.Field(name), "%s", why)
		}
	}
	indexed, completions := spec.CompletionMode == Indexed, *firstSet(spec.Completions, new(document.MaxInt))
	r.checkPodCount(at.Field("parallelism"), min(spec.Parallelism, completions))
	refuse("completions", indexed && spec.Completions == nil, "is required with `completionMode: Indexed`")
	refuse(
		"completions",
		spec.BackoffLimitPerIndex != nil && spec.Completions != nil && completions > maxIndexes &&
			spec.MaxFailedIndexes == nil,
		"above 100000 needs `maxFailedIndexes`",
	)
	refuse("backoffLimitPerIndex", spec.BackoffLimitPerIndex != nil && !indexed, "needs `completionMode: Indexed`")
	if most := spec.MaxFailedIndexes; most != nil {
		refuse("maxFailedIndexes", spec.BackoffLimitPerIndex == nil, "needs `backoffLimitPerIndex`")
		refuse(
			"maxFailedIndexes",
			*most > min(completions, maxIndexes),
			"must be at most `completions`, and at most 100000",
		)
	}
	refuse(
		"activeDeadlineSeconds",
		spec.ActiveDeadlineSeconds != nil && *spec.ActiveDeadlineSeconds == 0,
		"must be more than 0; leave it out for no deadline",
	)
	if at.Field("podFailurePolicy").Written() {
		refuse(
			"podReplacementPolicy",
			spec.PodReplacementPolicy == WhenTerminating,
			"must be Failed with `podFailurePolicy`, which judges a pod once it has ended",
		)
		spec.PodReplacementPolicy = WhenFailed
	}
	*r.w.ReplacementStated = spec.PodReplacementPolicy != ""
	spec.PodReplacementPolicy = cmp.Or(spec.PodReplacementPolicy, WhenTerminating)
}

func (r *workloadReader) checkFailureRule(at document.Place, rule *FailureRule, pod *Pod) {
	(&validator{Findings: r.Findings}).checkOneOf(at, "onExitCodes", "onPodConditions")
	if rule.Action == "" {
		r.Errorf(at.Field("action"), "is required: FailJob, FailIndex, Ignore or Count")
	} else if rule.Action == FailIndex && r.w.Job.BackoffLimitPerIndex == nil {
		r.Errorf(at.Field("action"), "FailIndex needs `backoffLimitPerIndex`")
	}
	if list := at.Field(
		"onPodConditions",
	); list.Written() && len(rule.OnPodConditions) == 0 && rule.OnExitCodes == nil &&
		!r.Silenced(list) {
		r.Errorf(list, "is empty, so the rule would never match; name a condition, such as DisruptionTarget")
	}
	for i := range rule.OnPodConditions {
		pattern := &rule.OnPodConditions[i]
		pattern.Status = cmp.Or(pattern.Status, "True")
		switch kind := at.Field("onPodConditions").Index(i).Field("type"); pattern.Type {
		case "":
			r.Errorf(kind, "is required, such as DisruptionTarget")
		case "DisruptionTarget", "Initialized", "ContainersReady", "Ready":
		default:
			r.Warnf(kind, "podinit sets no such condition, so this never matches")
		}
	}
	codes, at := rule.OnExitCodes, at.Field("onExitCodes")
	if codes == nil || r.Silenced(at) {
		return
	}
	if name := codes.ContainerName; name != "" && !slices.Contains(pod.names(false), name) {
		r.Errorf(at.Field("containerName"), "there is no container %q%s", name, document.DidYouMean(name, pod.names(false)))
	}
	if codes.Operator == "" {
		r.Errorf(at.Field("operator"), "is required: In or NotIn")
	}
	if len(codes.Values) == 0 {
		r.Errorf(at.Field("values"), "is required: a list of exit codes")
	} else if i := slices.Index(codes.Values, 0); i >= 0 && codes.Operator == In {
		r.Errorf(at.Field("values").Index(i), "0 never matches, since only failed containers are judged")
	}
}
