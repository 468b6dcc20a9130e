package manifest_test

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"podinit/internal/document"
	"podinit/manifest"
)

const referencePage = "../docs/reference/manifest.md"

// visitFields calls visit for each field of the model, from t down.
func visitFields(t reflect.Type, visit func(owner reflect.Type, f reflect.StructField)) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		visitFields(t.Elem(), visit)
	case reflect.Struct:
		for f := range t.Fields() {
			if document.Writable(f) {
				visit(t, f)
				visitFields(f.Type, visit)
			}
		}
	}
}

func TestReferenceNamesEveryFieldAndValue(t *testing.T) {
	accepted, _, _ := strings.Cut(readFile(t, referencePage), "## What is refused")
	words := manifest.RlimitNames()
	visitFields(reflect.TypeFor[manifest.Pod](), func(_ reflect.Type, f reflect.StructField) {
		words = append(append(words, document.FieldName(f)), strings.Split(f.Tag.Get("also"), ",")...)
		if e, isEnum := reflect.TypeAssert[manifest.Enum](reflect.Zero(f.Type)); isEnum {
			words = append(words, strings.Split(strings.Join(e.Choices(), "|"), "|")...)
		}
	})
	slices.Sort(words)
	for _, word := range slices.Compact(words) {
		if word != "" && !strings.Contains(accepted, "`"+word+"`") {
			t.Errorf("%s does not name `%s`", referencePage, word)
		}
	}
}

type example struct{ language, text string }

func examples(t *testing.T, page string) (found []example) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```(json|yaml)\n(.*?)```").FindAllStringSubmatch(readFile(t, page),
		-1) {
		found = append(found, example{match[1], match[2]})
	}
	if len(found) == 0 {
		t.Fatalf("%s has no examples", page)
	}
	return found
}

// The full sample seeds the round trip and the fuzzer, so a new field belongs in it.
func TestFullSampleNamesEveryField(t *testing.T) {
	sample := readFile(t, "testdata/full.json")
	visitFields(reflect.TypeFor[manifest.Pod](), func(owner reflect.Type, f reflect.StructField) {
		if !strings.Contains(sample, `"`+document.FieldName(f)+`":`) {
			t.Errorf("testdata/full.json lacks %s.%s", owner.Name(), document.FieldName(f))
		}
	})
}
