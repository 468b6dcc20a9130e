package manifest_test

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"podinit/internal/document"
	"podinit/manifest"
)

// eachSpoilt loads each format's sample with each of its values replaced in
// turn, which a fuzzer of bytes would take long to reach.
func eachSpoilt(
	t *testing.T,
	replacements func(right *document.Node) []string,
	check func(where string, pod *manifest.Pod, err error),
) {
	t.Helper()
	for _, file := range []string{kubernetesSample, appcSample, bundleSample} {
		documents, err := parseText(readFile(t, file), file)
		if err != nil {
			t.Fatal(err)
		}
		documents[0].Remove("userLabels") // Nothing reads it.
		eachValue(&document.Node{Items: documents}, func(key *string, value *document.Node) {
			right := *value
			for _, odd := range replacements(&right) {
				*value = document.Node{Text: odd}
				var text strings.Builder
				for _, document := range documents {
					text.WriteString(render(document) + "\n")
				}
				pod, _, err := loadFrom(strings.NewReader(text.String()), inMemory("pod.json"))
				check(file+": "+odd+" as "+*cmp.Or(key, new("an item")), pod, err)
			}
			*value = right
		})
	}
}

func TestOddValuesAreSurvived(t *testing.T) {
	eachSpoilt(t, func(*document.Node) []string { return []string{"null", `""`, "-1", "[null, {}, []]"} },
		func(where string, pod *manifest.Pod, err error) {
			if problems, _ := errors.AsType[manifest.Problems](err); (pod == nil) != (len(problems) > 0) {
				t.Errorf("%s: got %v", where, err)
			}
		})
}

func TestNoMistypedValueIsTakenForNone(t *testing.T) {
	wrongType := func(right *document.Node) []string {
		if right.Kind == document.List {
			return []string{`{"x": ["y"]}`}
		}
		return []string{`[["x"]]`}
	}
	eachSpoilt(t, wrongType, func(where string, _ *manifest.Pod, err error) {
		if err == nil {
			t.Errorf("%s is accepted", where)
		}
	})
}
