package workloads

import (
	"cmp"
	"slices"
	"strconv"

	"podinit/internal/document"
	"podinit/manifest"
)

// maxIndexes is Kubernetes' limit wherever it must list an unbounded number of them.
const maxIndexes = 100_000

func (r *reader) readJob() {
	if at, readable := r.readSpec(); readable {
		r.readJobSpec(at, r.w.Name)
	}
}

// readJobSpec reads the spec of the Job of that name, and gives the pod the labels and variables of its index.
func (r *reader) readJobSpec(at document.Place, name string) {
	spec := &manifest.JobSpec{
		Parallelism:    1,
		CompletionMode: "NonIndexed",
		BackoffLimit:   6,
		MaxBackoff:     *cmp.Or(r.opts.MaxBackoff, new(manifest.Seconds(600))),
	}
	r.w.Job = spec
	if at.Field("backoffLimitPerIndex").Written() {
		spec.BackoffLimit = document.MaxInt
	}
	if !at.Field("parallelism").Written() {
		spec.Completions = new(1)
	}
	r.Decode(at, spec)
	spec.MaxBackoff = min(spec.MaxBackoff, 600)
	spec.ActiveDeadlineSeconds = cmp.Or(r.opts.Timeout, spec.ActiveDeadlineSeconds)
	r.checkJobLimits(at, spec)

	labels := map[string]string{"job-name": name, "batch.kubernetes.io/job-name": name}
	if spec.CompletionMode == manifest.Indexed {
		const key = "batch.kubernetes.io/job-completion-index"
		index := strconv.Itoa(r.instance.Index)
		labels[key], r.replica.Annotations = index, map[string]string{key: index}
		if spec.BackoffLimitPerIndex != nil {
			r.replica.Annotations["batch.kubernetes.io/job-index-failure-count"] = strconv.Itoa(r.instance.Failures)
		}
		r.replica.Env = manifest.Env{{Name: "JOB_COMPLETION_INDEX", Value: manifest.Literal(index)}}
		r.replica.Hostname = manifest.WithSuffix(name, "-"+index)
	}
	pod := r.readPod(at.Field("template"), labels)
	r.readSelector(at.Field("selector"), pod)
	if pod == nil {
		return
	}
	if pod.RestartPolicy == manifest.Always {
		r.Errorf(pod.At().FirstOf("restartPolicy", "execPolicy"),
			"must be Never or OnFailure in a Job; the default is Always")
	}
	spec.CountsRestarts = pod.RestartPolicy == manifest.OnFailure && pod.MaxRestarts == nil
	for _, field := range []string{"backoffLimitPerIndex", "podFailurePolicy"} {
		if spec.CountsRestarts && at.Field(field).Written() {
			r.Errorf(at.Field(field), "counts failed pods, and under `restartPolicy: OnFailure` none would fail; "+
				"use Never, or give the pod `maxRestarts`")
		}
	}
	for i := range spec.PodFailurePolicy.Rules {
		r.checkFailureRule(at.Field("podFailurePolicy").Field("rules").Index(i), &spec.PodFailurePolicy.Rules[i], pod)
	}
	r.checkSinglePodClaim(at.Field("parallelism"),
		min(spec.Parallelism, *cmp.Or(spec.Completions, new(document.MaxInt))), pod)
	r.readPorts(pod)
}

// checkJobLimits checks a Job's counts and policies against one another.
func (r *reader) checkJobLimits(at document.Place, spec *manifest.JobSpec) {
	refuse := func(name string, when bool, why string) {
		if when && !r.Doubtful(at, "completions", "completionMode") {
			r.Errorf(at.Field(name), "%s", why)
		}
	}
	indexed, completions := spec.CompletionMode == manifest.Indexed, *cmp.Or(spec.Completions, new(document.MaxInt))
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
		refuse("maxFailedIndexes", *most > min(completions, maxIndexes),
			"must be at most `completions`, and at most 100000")
	}
	refuse("activeDeadlineSeconds", spec.ActiveDeadlineSeconds != nil && *spec.ActiveDeadlineSeconds == 0,
		"must be more than 0; leave it out for no deadline")
	if at.Field("podFailurePolicy").Written() {
		refuse("podReplacementPolicy", spec.PodReplacementPolicy == manifest.WhenTerminating,
			"must be Failed with `podFailurePolicy`, which judges a pod once it has ended")
		spec.PodReplacementPolicy = manifest.WhenFailed
	}
	*r.w.ReplacementStated = spec.PodReplacementPolicy != ""
	spec.PodReplacementPolicy = cmp.Or(spec.PodReplacementPolicy, manifest.WhenTerminating)
}

// checkFailureRule checks one rule of podFailurePolicy, and fills in its defaults.
func (r *reader) checkFailureRule(at document.Place, rule *manifest.FailureRule, pod *manifest.Pod) {
	r.OneOf(at, "onExitCodes", "onPodConditions")
	if rule.Action == "" {
		r.Errorf(at.Field("action"), "is required: FailJob, FailIndex, Ignore or Count")
	} else if rule.Action == manifest.FailIndex && r.w.Job.BackoffLimitPerIndex == nil {
		r.Errorf(at.Field("action"), "FailIndex needs `backoffLimitPerIndex`")
	}
	list := at.Field("onPodConditions")
	if list.Written() && len(rule.OnPodConditions) == 0 && rule.OnExitCodes == nil && !r.Silenced(list) {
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
	if name := codes.ContainerName; name != "" && !slices.Contains(pod.AppNames(), name) {
		r.Errorf(at.Field("containerName"), "there is no container %q%s", name,
			document.DidYouMean(name, pod.AppNames()))
	}
	if codes.Operator == "" {
		r.Errorf(at.Field("operator"), "is required: In or NotIn")
	}
	if len(codes.Values) == 0 {
		r.Errorf(at.Field("values"), "is required: a list of exit codes")
	} else if i := slices.Index(codes.Values, 0); i >= 0 && codes.Operator == manifest.In {
		r.Errorf(at.Field("values").Index(i), "0 never matches, since only failed containers are judged")
	}
}
