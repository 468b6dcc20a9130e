package apiserver_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// A generator makes objects by changing a few fields of valid ones. Wholly random objects would hardly ever pass the
// API server's validation.
type generator struct {
	// workloads and others are the objects of testdata/objects.yaml. The first workload is the Pod, and the second the
	// Deployment.
	workloads, others []runtime.Object
	// values are those of testdata/values.yaml.
	values map[string][]json.RawMessage
}

// must is for the steps that only a mistake in the test's own files can fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newGenerator(t *testing.T) *generator {
	t.Helper()
	g, scheme := &generator{}, runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme)
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	check(kinds.AddToScheme(scheme))
	check(yaml.UnmarshalStrict(must(os.ReadFile("testdata/values.yaml")), &g.values))
	for text := range strings.SplitSeq(string(must(os.ReadFile("testdata/objects.yaml"))), "\n---\n") {
		var kind metav1.TypeMeta
		check(yaml.Unmarshal([]byte(text), &kind))
		object := must(scheme.New(kind.GroupVersionKind()))
		check(yaml.UnmarshalStrict([]byte(text), object))
		g.add(object)
	}
	return g
}

// add files an object, and gives a workload its template.
func (g *generator) add(object runtime.Object) {
	template := func(policy corev1.RestartPolicy) (template corev1.PodTemplateSpec) {
		pod := g.workloads[0].(*corev1.Pod).DeepCopy()
		template.Labels, template.Spec = pod.Labels, pod.Spec
		template.Spec.RestartPolicy = policy
		return template
	}
	switch o := object.(type) {
	case *corev1.Pod:
	case *appsv1.Deployment:
		o.Spec.Template = template("")
	case *appsv1.ReplicaSet:
		o.Spec.Template = template("")
	case *batchv1.Job:
		o.Spec.Template = template(corev1.RestartPolicyNever)
	default:
		g.others = append(g.others, object)
		return
	}
	g.workloads = append(g.workloads, object)
}

// A testCase is one changed object, with the unchanged ones that make a whole manifest of it.
type testCase struct {
	changed runtime.Object
	rest    []runtime.Object
	// changes says what was done, for a failure's message.
	changes []string
}

// testCase makes the case with that number, which is its seed.
func (g *generator) testCase(number int) testCase {
	m := &mutator{Rand: rand.New(rand.NewPCG(uint64(number), 0)), values: g.values}
	all, chosen := slices.Concat(g.workloads[:1], g.others), 0
	switch m.IntN(4) {
	case 0:
		all[0] = pick(m, g.workloads[1:])
	case 1:
		all[0], chosen = g.workloads[1], 1+m.IntN(len(g.others))
	}
	c := testCase{changed: all[chosen].DeepCopyObject()}
	c.rest = slices.Delete(all, chosen, chosen+1)
	for range 1 + m.IntN(3) {
		root := site{value: reflect.ValueOf(c.changed).Elem(), path: kindOf(c.changed)}
		s := pick(m, m.sites(nil, root))
		m.change(s)
		c.changes = append(c.changes, fmt.Sprintf("%s = %.300s", s.path, must(json.Marshal(s.value.Interface()))))
	}
	return c
}

func kindOf(o runtime.Object) string { return o.GetObjectKind().GroupVersionKind().Kind }

// A site is a value that can be changed.
type site struct {
	value reflect.Value
	// owner is the name of the struct type that has the field, and name is the field's in JSON.
	path, owner, name string
	required          bool
}

func (s site) at(value reflect.Value, step string) site {
	s.value, s.path = value, s.path+step
	return s
}

// fields lists the fields of a struct, with those of embedded ones.
func (s site) fields() (fields []site) {
	for field, value := range s.value.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Name == "TypeMeta":
		case name == "":
			fields = append(fields, s.at(value, "").fields()...)
		default:
			fields = append(fields, site{value, s.path + "." + name, s.value.Type().Name(), name, options == ""})
		}
	}
	return fields
}

// A mutator makes the random choices of one case.
type mutator struct {
	*rand.Rand
	values map[string][]json.RawMessage
}

func pick[T any](m *mutator, choices []T) T { return choices[m.IntN(len(choices))] }

// hasFields reports whether a type is a struct that JSON writes field by field.
func hasFields(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// sites adds the values under s to a list. It mostly leaves out the structs that are not there, since most of them are
// volume sources that podinit refuses by name, and a workload's template, which the Pod's cases cover.
func (m *mutator) sites(list []site, s site) []site {
	var inner []site
	switch v := s.value; {
	case v.Kind() == reflect.Pointer && !v.IsNil() && hasFields(v.Type().Elem()):
		inner = s.at(v.Elem(), "").fields()
	case hasFields(v.Type()):
		inner = s.fields()
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			inner = append(inner, s.at(v.Index(i), fmt.Sprintf("[%d]", i)))
		}
	}
	for _, child := range inner {
		v := child.value
		isAbsent := v.Kind() == reflect.Pointer && v.IsNil() && hasFields(v.Type().Elem())
		if (isAbsent || child.name == "template" || child.name == "status") && m.IntN(10) > 0 {
			continue
		}
		list = m.sites(append(list, child), child)
	}
	return list
}

// change zeroes a value, repeats an item of it, or fills it.
func (m *mutator) change(s site) {
	switch v, roll := s.value, m.IntN(8); {
	case roll < 2 && !v.IsZero():
		v.SetZero()
	case roll < 4 && v.Kind() == reflect.Slice && v.Len() > 0:
		twin := reflect.New(v.Type().Elem())
		decode(must(json.Marshal(v.Index(m.IntN(v.Len())).Interface())), twin.Elem())
		v.Set(reflect.Append(v, twin.Elem()))
	default:
		m.fill(s, 0)
	}
}

// fill gives a scalar a value, adds an item to a list or map, and fills some fields of a struct.
func (m *mutator) fill(s site, depth int) {
	const deepest = 4
	switch v := s.value; {
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		if m.IntN(5) > 0 {
			m.fill(s.at(v.Elem(), ""), depth)
		}
	case hasFields(v.Type()):
		fields := s.fields()
		for _, field := range fields {
			if depth < deepest && ((field.required && field.value.IsZero()) || m.IntN(len(fields)+1) == 0) {
				m.fill(field, depth+1)
			}
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		m.fill(s.at(v.Index(v.Len()-1), ""), depth)
	case v.Kind() == reflect.Map:
		key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		decode(pick(m, m.lookUp("key of "+v.Type().Name(), "key of map")), key)
		m.fill(s.at(item, ""), depth)
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		v.SetMapIndex(key, item)
	default:
		m.fillScalar(s)
	}
}

// fillScalar mostly takes a value that suits the field, and sometimes any of its kind, or the zero value.
func (m *mutator) fillScalar(s site) {
	t := s.value.Type()
	kind, named := t.Kind().String(), ""
	if t.PkgPath() != "" {
		named = t.Name()
	}
	choices := m.lookUp(s.owner+"."+s.name, named, s.name, kind)
	if ofKind := m.values[kind]; ofKind != nil && m.IntN(6) == 0 {
		choices = ofKind
	}
	s.value.SetZero()
	if choices != nil && m.IntN(10) > 0 {
		decode(pick(m, choices), s.value)
	}
}

func (m *mutator) lookUp(keys ...string) []json.RawMessage {
	first := ""
	for _, key := range keys {
		if m.values[key] != nil {
			first = cmp.Or(first, key)
		}
	}
	return m.values[first]
}

// decode leaves v alone if the value is for another field of the same name, which has another type.
func decode(value []byte, v reflect.Value) { _ = json.Unmarshal(value, v.Addr().Interface()) }
