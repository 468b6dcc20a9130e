package workloads

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

const (
	autoscaling = "autoscaling.knative.dev/"
	// defaultMaxScale stands in for Knative's lack of a limit, which one machine could not bear.
	defaultMaxScale = 10
	maxQueueDepth   = 100_000
)

// kebab turns Knative's older names, such as minScale, into the present ones.
func kebab(key string) string {
	var out strings.Builder
	for _, r := range key {
		if 'A' <= r && r <= 'Z' {
			out.WriteByte('-')
			r += 'a' - 'A'
		}
		out.WriteRune(r)
	}
	return out.String()
}

// filterScaling returns the honoured annotations by their present names.
func (r *reader) filterScaling(annotations document.Place) map[string]document.Place {
	given, fields := map[string]document.Place{}, ScalingFields()
	if !annotations.IsMap() {
		return given
	}
	for i := range annotations.Node.Entries {
		e := &annotations.Node.Entries[i]
		at, name := annotations.Enter(e), kebab(e.Key)
		isOurs := strings.HasPrefix(name, "podinit/") && name != manifest.SpecAnnotation
		switch row, _ := fields.Find(name); {
		case row == nil && (isOurs || strings.HasPrefix(name, autoscaling)):
			r.Reject(document.KeyPlace(annotations, e), "unknown annotation"+document.DidYouMean(name, fields.Names()),
				false)
		case row == nil || !at.Written() || at.Node.Kind >= document.List:
		case row.Irrelevant != "":
			r.MarkIrrelevant(at)
		case row.Unsupported != "" && !format.AsksNothing(at.Node, row.Harmless):
			r.Refuse(at, row.Note, false)
		case given[name].Written():
			r.Errorf(document.KeyPlace(annotations, e), "repeats %s; keep one", given[name].Path())
		default:
			given[name] = at
		}
	}
	return given
}

// readScaling fills in spec.Scaling from the template's annotations.
func (r *reader) readScaling(annotations document.Place, spec *manifest.KnativeSpec) {
	given := r.filterScaling(annotations)
	count := func(name string, fallback, least, most int) int {
		at := given[name]
		if !at.Written() {
			return fallback
		}
		value, err := strconv.Atoi(at.Text())
		if err != nil || value < least || value > most {
			r.Errorf(at, "must be a whole number from %d to %d", least, most)
			return fallback
		}
		return value
	}
	amount := func(name string, fallback, most float64) float64 {
		at := given[name]
		value, err := strconv.ParseFloat(at.Text(), 64)
		if at.Written() && (err != nil || !(value > 0 && value <= most)) {
			r.Errorf(at, "must be a number above 0, and at most %v", most)
		} else if at.Written() {
			return value
		}
		return fallback
	}
	s := &spec.Scaling
	s.Min, s.Initial = count(autoscaling+"min-scale", 0, 0, manifest.MaxPods), count(autoscaling+"initial-scale", 1, 1,
		manifest.MaxPods)
	stated := count(autoscaling+"max-scale", 0, 0, manifest.MaxPods)
	s.Max, r.maxScaleStated = cmp.Or(stated, max(defaultMaxScale, s.Min, s.Initial)), stated != 0
	if s.Max < s.Min {
		r.Errorf(given[autoscaling+"max-scale"], "must be at least min-scale, which is %d", s.Min)
	}
	limit := float64(cmp.Or(spec.ContainerConcurrency, maxQueueDepth))
	target := min(amount(autoscaling+"target", float64(cmp.Or(spec.ContainerConcurrency, 100)), maxQueueDepth), limit)
	s.Target = max(1, int(math.Round(target*amount(autoscaling+"target-utilization-percentage", 100, 100)/100)))
	s.QueueDepth = count("podinit/queue-depth", 1000, 1, maxQueueDepth)
	window := r.duration(given[autoscaling+"window"], 60, time.Millisecond)
	s.StopAfter = window + r.duration(given[autoscaling+"scale-down-delay"], 0, 0)
	s.LastStopAfter = max(s.StopAfter, r.duration(given[autoscaling+"scale-to-zero-pod-retention-period"], 0, 0))
	s.ProgressDeadline = r.duration(given["serving.knative.dev/progress-deadline"], 600, time.Millisecond)
	if at := given["podinit/freeze-after"]; at.Text() != "never" {
		s.FreezeAfter = r.duration(at, 5, time.Millisecond, "never")
	}
}

// duration reads a time such as 30s. The words are other values that the caller accepts, for the message.
func (r *reader) duration(
	at document.Place, fallback manifest.Seconds, least time.Duration, words ...string,
) manifest.Seconds {
	if !at.Written() {
		return fallback
	}
	const most = 24 * time.Hour
	value, err := time.ParseDuration(at.Text())
	if err != nil || value < least || value > most {
		r.Errorf(at, "must be a time from %v to 24h with its unit, such as %s", least,
			strings.Join(append([]string{"30s or 5m"}, words...), ", or "))
	}
	return manifest.Seconds(value.Seconds())
}

// limitWriters keeps the load from starting a second writer to a claim, unless the manifest asks for several.
func (r *reader) limitWriters(s *manifest.Scaling, pod *manifest.Pod) {
	if !r.maxScaleStated && pod.WrittenStorage().Claim != "" {
		s.Max = max(s.Min, s.Initial)
	}
}

// checkScalingIsInTemplate refuses a scaling annotation among the Service's own, where it has no effect.
func (r *reader) checkScalingIsInTemplate(annotations document.Place) {
	fields := ScalingFields()
	for _, key := range slices.Sorted(maps.Keys(r.w.Annotations)) {
		if row, _ := fields.Find(kebab(key)); row != nil {
			r.Reject(annotations.Field(key), "has no effect here; it belongs in spec.template.metadata.annotations",
				false)
		}
	}
}
