package workloads

import (
	"maps"
	"slices"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// readSelector holds the selector to the labels of the template, if that could be read.
func (r *reader) readSelector(at document.Place, pod *manifest.Pod) {
	s := &r.w.Selector
	r.Decode(at, s)
	if pod == nil || r.HasErrorsWithin(at) {
		return
	}
	if len(s.MatchLabels)+len(s.MatchExpressions) == 0 && r.w.Job == nil {
		r.Errorf(at, "is required, with `matchLabels` that the template's labels match")
	}
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		switch value, has := pod.Labels[key]; {
		case !has:
			r.Errorf(at.Field("matchLabels").Field(key), "does not match the template, which has no label %q", key)
		case value != s.MatchLabels[key]:
			r.Errorf(at.Field("matchLabels").Field(key), "does not match the template, whose label is %q", value)
		}
	}
	for i, q := range s.MatchExpressions {
		item := at.Field("matchExpressions").Index(i)
		if checkRequirement(r.Filter, item, q) && !q.Matches(pod.Labels) {
			r.Errorf(item, "does not match the template's labels")
		}
	}
}

// checkRequirement reports whether one of a selector's expressions is well formed.
func checkRequirement(s *format.Filter, at document.Place, q manifest.LabelRequirement) bool {
	switch takesValues := q.Operator == "In" || q.Operator == "NotIn"; {
	case q.Key == "" || q.Operator == "":
		s.Errorf(at, "needs `key` and `operator`")
	case takesValues && len(q.Values) == 0:
		s.Errorf(at.Field("values"), "is required with %s", q.Operator)
	case !takesValues && len(q.Values) > 0:
		s.Errorf(at.Field("values"), "cannot be used with %s", q.Operator)
	default:
		return true
	}
	return false
}
