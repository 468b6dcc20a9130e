package manifest

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const referencePage = "../docs/manifest.md"

// visitFields calls visit for each field of the model, from t down.
func visitFields(t reflect.Type, visit func(owner reflect.Type, f reflect.StructField)) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		visitFields(t.Elem(), visit)
	case reflect.Struct:
		for f := range t.Fields() {
			if writable(f) {
				visit(t, f)
				visitFields(f.Type, visit)
			}
		}
	}
}

func TestReferenceNamesEveryFieldAndValue(t *testing.T) {
	accepted, _, _ := strings.Cut(readFile(t, referencePage), "## What is refused")
	words := RlimitNames()
	visitFields(reflect.TypeFor[Pod](), func(_ reflect.Type, f reflect.StructField) {
		words = append(append(words, jsonName(f)), strings.Split(f.Tag.Get("also"), ",")...)
		if e, isEnum := reflect.TypeAssert[enum](reflect.Zero(f.Type)); isEnum {
			words = append(words, strings.Split(strings.Join(e.choices(), "|"), "|")...)
		}
	})
	slices.Sort(words)
	for _, word := range slices.Compact(words) {
		if word != "" && !strings.Contains(accepted, "`"+word+"`") {
			t.Errorf("%s does not name `%s`", referencePage, word)
		}
	}
}

func TestReferenceExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```(json|yaml)\n(.*?)```").FindAllStringSubmatch(readFile(t, referencePage), -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for _, example := range examples {
		if _, warnings, err := Load(strings.NewReader(example[2]), inMemory("example."+example[1])); err != nil || len(warnings) > 0 {
			t.Errorf("errors: %v\nwarnings: %v\nin:\n%s", err, warnings, example[2])
		}
	}
}

// The full sample seeds the round trip and the fuzzer, so a new field belongs in it.
func TestFullSampleNamesEveryField(t *testing.T) {
	sample := readFile(t, "testdata/full.json")
	visitFields(reflect.TypeFor[Pod](), func(owner reflect.Type, f reflect.StructField) {
		if !strings.Contains(sample, `"`+jsonName(f)+`":`) {
			t.Errorf("testdata/full.json lacks %s.%s", owner.Name(), jsonName(f))
		}
	})
}
