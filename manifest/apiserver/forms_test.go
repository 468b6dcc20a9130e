package apiserver_test

import (
	"bytes"
	"encoding/json"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// A form is one way to write an object. The API server reads the same object from each.
type form struct {
	name string
	text []byte
}

// otherForms writes an object in the ways that are not Go's own JSON.
func otherForms(o runtime.Object) []form {
	text := must(json.Marshal(o))
	full := parseJSON(text)
	addZeroValues(site{value: reflect.ValueOf(o)}, full)
	forms := []form{{"JSON with every zero value", must(json.Marshal(full))}}
	// kubectl's library cannot write every string as YAML, or read it back.
	if asYAML, err := yaml.JSONToYAML(text); err == nil {
		if back, err := yaml.YAMLToJSON(asYAML); err == nil && reflect.DeepEqual(parseJSON(back), parseJSON(text)) {
			forms = append(forms, form{"YAML", asYAML})
		}
	}
	return forms
}

func parseJSON(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		panic(err)
	}
	return value
}

// addZeroValues adds to a value's JSON each field that `omitempty` left out, as templates and other languages' clients
// write it: "", 0, false or null.
func addZeroValues(s site, written any) {
	s.value = reflect.Indirect(s.value)
	switch written := written.(type) {
	case []any:
		for i, item := range written {
			addZeroValues(s.at(s.value.Index(i), ""), item)
		}
	case map[string]any:
		if !hasFields(s.value.Type()) {
			return
		}
		for _, field := range s.fields() {
			if inner, has := written[field.name]; has {
				addZeroValues(field, inner)
			} else {
				written[field.name] = field.value.Interface()
			}
		}
	}
}
