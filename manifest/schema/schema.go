// Package schema makes a JSON Schema of the native manifest from the model's types. Only the full program links it.
package schema

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// A schema is the part of JSON Schema, draft 7, that the model needs. Draft 7
// is the latest that the usual editors understand in full.
type schema struct {
	Dialect string `json:"$schema,omitempty"`
	Title   string `json:"title,omitempty"`
	Ref     string `json:"$ref,omitempty"`

	Type    []string  `json:"type,omitempty"`
	Enum    []*string `json:"enum,omitempty"`
	Pattern string    `json:"pattern,omitempty"`
	Minimum *int64    `json:"minimum,omitempty"`
	Maximum *int64    `json:"maximum,omitempty"`
	AnyOf   []*schema `json:"anyOf,omitempty"`
	OneOf   []*schema `json:"oneOf,omitempty"`

	Items                *schema            `json:"items,omitempty"`
	Required             []string           `json:"required,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	PatternProperties    map[string]*schema `json:"patternProperties,omitempty"`
	AdditionalProperties *others            `json:"additionalProperties,omitempty"`
	Definitions          map[string]*schema `json:"definitions,omitempty"`
}

// others describes the keys that a map does not list; without a schema, none is allowed.
type others struct{ schema *schema }

func (o others) MarshalJSON() ([]byte, error) {
	if o.schema == nil {
		return []byte("false"), nil
	}
	return json.Marshal(o.schema)
}

// Generate returns a JSON Schema of the native manifest. It checks each value by
// itself; how values bear on one another is left to the loader.
func Generate() ([]byte, error) {
	defined := definitions{}
	root := defined.object(reflect.TypeFor[manifest.Pod]())
	root.Dialect, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", "podinit manifest", defined
	root.PatternProperties = map[string]*schema{"^x-": {}}
	root.AnyOf = requiring("apps", "groups")
	return json.MarshalIndent(root, "", "  ")
}

// definitions holds the named schemas to which others refer, and makes the schema of any type of the model.
type definitions map[string]*schema

func typed(types ...string) *schema { return &schema{Type: types} }

func matching(pattern string, types ...string) *schema { return &schema{Type: types, Pattern: pattern} }

func between(least, most int64, types ...string) *schema {
	return &schema{Type: types, Minimum: &least, Maximum: &most}
}

func scalar() *schema { return typed("string", "number", "boolean") }

func requiring(names ...string) (choices []*schema) {
	for _, name := range names {
		choices = append(choices, &schema{Required: []string{name}})
	}
	return choices
}

// of returns the schema of a type.
func (d definitions) of(t reflect.Type) *schema {
	if written := d.writtenForms(t); written != nil {
		return written
	}
	if e, isEnum := reflect.TypeAssert[manifest.Enum](reflect.Zero(t)); isEnum && t.Kind() == reflect.String {
		s := typed("string")
		for spelling := range strings.SplitSeq(strings.Join(e.Choices(), "|"), "|") {
			s.Enum = append(s.Enum, &spelling)
		}
		return s
	}
	switch t.Kind() {
	case reflect.Pointer:
		return d.of(t.Elem())
	case reflect.Struct:
		return d.reference(t)
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: d.element(t.Elem())}
	case reflect.Map:
		return &schema{Type: []string{"object"}, AdditionalProperties: &others{d.element(t.Elem())}}
	case reflect.Bool:
		return typed("boolean")
	case reflect.Int, reflect.Uint32:
		return between(0, document.MaxInt, "integer")
	default:
		return typed("string")
	}
}

func (d definitions) element(t reflect.Type) *schema {
	if t == reflect.TypeFor[string]() {
		return scalar()
	}
	return d.of(t)
}

func (d definitions) reference(t reflect.Type) *schema {
	if _, begun := d[t.Name()]; !begun {
		d[t.Name()] = nil // A group may hold groups.
		d[t.Name()] = d.object(t)
	}
	return &schema{Ref: "#/definitions/" + t.Name()}
}

// writtenForms describes the types that decode themselves, and returns nil for the rest.
func (d definitions) writtenForms(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[manifest.Literal]():
		return scalar()
	case reflect.TypeFor[manifest.Seconds]():
		return between(0, manifest.MaxSeconds, "number")
	case reflect.TypeFor[manifest.Quantity]():
		return &schema{
			Type:    []string{"string", "number"},
			Minimum: new(int64(0)),
			Pattern: `^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$`,
		}
	case reflect.TypeFor[manifest.FileMode]():
		// An editor may read YAML's 0755 as a decimal number.
		return &schema{Type: []string{"string", "integer"}, Minimum: new(int64(0)), Pattern: `^(0o)?0*[0-7]{1,4}$`}
	case reflect.TypeFor[manifest.PortRef]():
		return between(1, manifest.MaxPort, "integer", "string")
	case reflect.TypeFor[manifest.Signal]():
		return between(1, manifest.LastRealtimeSignal, "integer", "string")
	case reflect.TypeFor[manifest.Capability]():
		s := &schema{Type: []string{"string"}, Enum: []*string{new(string(manifest.AllCapabilities))}}
		for _, name := range manifest.CapabilityNames() {
			s.Enum = append(s.Enum, new(name), new("CAP_"+name))
		}
		return d.named("Capability", s)
	case reflect.TypeFor[manifest.RlimitValue]():
		return &schema{Type: []string{"integer", "string"}, Minimum: new(int64(-1)), Pattern: "^(unlimited|-1)$"}
	case reflect.TypeFor[map[string]manifest.Rlimit]():
		s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, AdditionalProperties: &others{}}
		for _, name := range manifest.RlimitNames() {
			s.Properties[name] = d.named("RlimitSetting",
				&schema{AnyOf: []*schema{d.of(reflect.TypeFor[manifest.RlimitValue]()), d.reference(t.Elem())}})
		}
		return s
	case reflect.TypeFor[manifest.Env]():
		keyed := d.object(t.Elem())
		keyed.Required, keyed.AnyOf = nil, requiring("default", "value")
		return &schema{
			Type:                 []string{"array", "object"},
			Items:                d.reference(t.Elem()),
			AdditionalProperties: &others{&schema{AnyOf: []*schema{scalar(), keyed}}},
		}
	case reflect.TypeFor[manifest.EnvFiles]():
		file := &schema{AnyOf: []*schema{typed("string"), d.reference(t.Elem())}}
		return &schema{AnyOf: []*schema{file, {Type: []string{"array"}, Items: file}}}
	case reflect.TypeFor[manifest.Umask]():
		return &schema{Type: []string{"string", "integer"}, Pattern: `^(0o)?0*[0-7]{1,3}$|\$\(`}
	case reflect.TypeFor[manifest.Members]():
		app, group := d.reference(reflect.TypeFor[manifest.App]()), d.reference(reflect.TypeFor[manifest.Group]())
		member := []*schema{scalar(), app, group}
		return &schema{Type: []string{"array"}, Items: &schema{AnyOf: member}}
	case reflect.TypeFor[[]byte]():
		return &schema{
			Type: append(scalar().Type, "object"), Required: []string{"base64"},
			Properties: map[string]*schema{"base64": typed("string")}, AdditionalProperties: &others{},
		}
	}
	return nil
}

func (d definitions) named(name string, s *schema) *schema {
	d[name] = s
	return &schema{Ref: "#/definitions/" + name}
}

// object returns the schema of a struct, by its tags.
func (d definitions) object(t reflect.Type) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, AdditionalProperties: &others{}}
	s.Required = strings.Fields(requiredFields()[t.Name()])
	for f := range t.Fields() {
		if !document.Writable(f) {
			continue
		}
		property := narrowedFields()[t.Name()+"."+document.FieldName(f)]
		if f.Tag.Get("decode") == "literal" {
			property = scalar()
		} else if property == nil {
			property = d.of(f.Type)
		}
		if !slices.Contains(s.Required, document.FieldName(f)) {
			property = orNull(property)
		}
		spellings := strings.TrimSuffix(document.FieldName(f)+","+f.Tag.Get("also"), ",")
		for name := range strings.SplitSeq(spellings, ",") {
			s.Properties[name] = property
		}
	}
	if t == reflect.TypeFor[manifest.Probe]() || t == reflect.TypeFor[manifest.Hook]() {
		s.OneOf = requiring(slices.DeleteFunc(slices.Sorted(maps.Keys(s.Properties)), func(name string) bool {
			return !slices.Contains([]string{"exec", "httpGet", "tcpSocket", "grpc", "sleep"}, name)
		})...)
	}
	return s
}

// orNull lets a field ask for its default.
func orNull(s *schema) *schema {
	if s.Ref != "" || len(s.AnyOf) > 0 {
		return &schema{AnyOf: []*schema{s, typed("null")}}
	}
	s.Type = append(s.Type, "null")
	if s.Enum != nil {
		s.Enum = append(s.Enum, nil)
	}
	return s
}

// requiredFields lists, by the name of a type, the fields that have no default.
func requiredFields() map[string]string {
	return map[string]string{
		"App":             "name",
		"Group":           "name members",
		"Volume":          "name",
		"HostPath":        "path",
		"Claim":           "claimName",
		"File":            "path",
		"VolumeMount":     "name mountPath",
		"EnvVar":          "name",
		"EnvFile":         "path",
		"EventHandler":    "events",
		"HTTPPostAction":  "url",
		"Port":            "containerPort",
		"Rlimit":          "soft hard",
		"SeccompProfile":  "type",
		"AppArmorProfile": "type",
		"Sysctl":          "name value",
		"HostAlias":       "ip",
		"DNSOption":       "name",
		"RestartRule":     "action exitCodes",
		"ExitCodes":       "operator values",
		"ExecAction":      "command",
		"HTTPGetAction":   "port",
		"HTTPHeader":      "name",
		"TCPSocketAction": "port",
		"GRPCAction":      "port",
		"SleepAction":     "seconds",
	}
}

// narrowedFields allow less than their Go types do.
func narrowedFields() map[string]*schema {
	name := func() *schema { return matching(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`, "string") }
	orVariable := func(s *schema) *schema {
		s.Type, s.Pattern = append(s.Type, "string"), `\$\(`
		return s
	}
	return map[string]*schema{
		"App.enabled":  orVariable(typed("boolean")),
		"App.replicas": orVariable(between(0, manifest.MaxReplicas, "integer")),
		"Pod.include":  {Type: []string{"string", "array"}, Items: typed("string")},
		"Pod.name":     name(), "Pod.namespace": name(), "App.name": name(), "Group.name": name(), "Volume.name": name(),
		"Pod.version": between(1, 1, "integer"), "App.oomScoreAdj": between(-1000, 1000, "integer"),
		"Port.containerPort":    orVariable(between(1, manifest.MaxPort, "integer")),
		"Port.count":            between(1, manifest.MaxPort, "integer"),
		"VolumeMount.mountPath": matching("^/", "string"),
	}
}
