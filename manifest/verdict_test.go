package manifest_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/manifest/appc"
	"podinit/manifest/bundle"
	"podinit/manifest/compose"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
	"podinit/manifest/workloads"

	corev1 "k8s.io/api/core/v1"

	"podinit/internal/document"
	"podinit/manifest"
)

const kubernetesSample = "testdata/kubernetes.yaml"

// upstreamFields returns a struct's fields by JSON name, with those of embedded structs.
func upstreamFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		inner := f.Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		if document.FieldName(f) != "" {
			fields[document.FieldName(f)] = inner
			continue
		}
		for name, embedded := range upstreamFields(inner) {
			fields[name] = embedded
		}
	}
	return fields
}

// walkUpstream holds the table to an upstream type, and calls visit for each honoured field.
func walkUpstream(
	t *testing.T,
	s format.Table,
	upstream reflect.Type,
	sectionName string,
	visit func(owner reflect.Type, name string),
) {
	if upstream.Kind() != reflect.Struct {
		return
	}
	section, fields := s.Section(sectionName), upstreamFields(upstream)
	for _, name := range section.Names() {
		if fields[name] == nil {
			t.Errorf("%s has no field %s", upstream.Name(), name)
		}
	}
	for name, inner := range fields {
		isScalar := inner.Kind() != reflect.Struct ||
			reflect.PointerTo(inner).Implements(reflect.TypeFor[json.Unmarshaler]())
		switch row, innerSection := section.Find(name); {
		case row == nil:
			t.Errorf("%s.%s has no verdict", upstream.Name(), name)
		case row.Honoured == "":
		case inner == reflect.TypeFor[corev1.PodTemplateSpec]():
			// It is filtered apart, as a Pod is.
			walkUpstream(t, s, inner, inner.Name(), visit)
		case !isScalar && innerSection == "":
			t.Errorf("the fields of %s.%s have no verdicts", upstream.Name(), name)
		default:
			visit(upstream, name)
			if innerSection != "" {
				walkUpstream(t, s, inner, innerSection, visit)
			}
		}
	}
}

func TestEveryUpstreamFieldHasAVerdict(t *testing.T) {
	count := 0
	for _, upstream := range []reflect.Type{
		reflect.TypeFor[corev1.Pod](), reflect.TypeFor[corev1.ConfigMap](), reflect.TypeFor[corev1.Secret](),
		reflect.TypeFor[corev1.PersistentVolumeClaim](),
		reflect.TypeFor[corev1.PersistentVolume](),
	} {
		walkUpstream(t, kubernetes.Fields(), upstream, upstream.Name(), func(reflect.Type, string) { count++ })
	}
	walkUpstream(t, bundle.Fields(), reflect.TypeFor[specs.Spec](), "Spec", func(reflect.Type, string) { count++ })
	if count < 300 {
		t.Errorf("the walk reached only %d fields", count)
	}
}

// eachUpstreamField calls visit for each field written under n, with the type that owns it.
func eachUpstreamField(
	n *document.Node,
	upstream reflect.Type,
	visit func(owner reflect.Type, parent *document.Node, i int),
) {
	for _, item := range n.Items {
		eachUpstreamField(item, upstream, visit)
	}
	if upstream.Kind() != reflect.Struct {
		return
	}
	for i, e := range n.Entries {
		visit(upstream, n, i)
		eachUpstreamField(e.Value, upstreamFields(upstream)[e.Key], visit)
	}
}

// TestNoHonouredFieldIsDropped demands that the sample give another result
// without each field, and again with another value in it.
func TestNoHonouredFieldIsDropped(t *testing.T) {
	documents, err := parseText(readFile(t, kubernetesSample), kubernetesSample)
	if err != nil {
		t.Fatal(err)
	}
	strict := json.NewDecoder(bytes.NewReader(documents[0].AppendJSON(nil)))
	strict.DisallowUnknownFields()
	if err := strict.Decode(new(corev1.Pod)); err != nil {
		t.Fatalf("the sample is not a Kubernetes Pod: %v", err)
	}
	outcome := func() string {
		pod, _, err := loadFrom(
			bytes.NewReader(slices.Concat(documents[0].AppendJSON(nil), documents[1].AppendJSON(nil),
				documents[2].AppendJSON(nil))),
			inMemory("pod.json"))
		if err != nil {
			return err.Error()
		}
		pod.UID = ""
		return toJSON(t, pod)
	}
	matters, whole := map[string]bool{}, outcome()
	eachUpstreamField(
		documents[0],
		reflect.TypeFor[corev1.Pod](),
		func(owner reflect.Type, parent *document.Node, i int) {
			entries, value := parent.Entries, parent.Entries[i].Value
			parent.Entries = slices.Delete(slices.Clone(entries), i, i+1)
			// These two are written with their defaults.
			missed := outcome() != whole || value.Text == "false" || value.Text == "v1"
			parent.Entries = entries
			if text := value.Text; text != "" {
				value.Text = text + "1"
				if value.Kind == document.Bool {
					value.Text = strconv.FormatBool(text == "false")
				}
				missed = missed && outcome() != whole
				value.Text = text
			}
			matters[owner.Name()+"."+entries[i].Key] = matters[owner.Name()+"."+entries[i].Key] || missed
		},
	)

	// These two exclude fields that the sample has.
	pod := load(t, "{apiVersion: v1, kind: Pod, metadata: {generateName: job-}, spec: {hostnameOverride: a.b, "+
		"containers: [{name: a, image: i}]}}")
	matters["ObjectMeta.generateName"] = strings.HasPrefix(pod.Name, "job-") && len(pod.Name) == len("job-12345")
	matters["PodSpec.hostnameOverride"] = pod.Hostname == "a.b"

	// These two have no native form, and the sample is compared with a native pod.
	pod = load(t, "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {subdomain: b, enableServiceLinks: false, "+
		"containers: [{name: a, image: i}]}}")
	matters["PodSpec.subdomain"], matters["PodSpec.enableServiceLinks"] = pod.Subdomain == "b", pod.NoServiceLinks

	// These show what a container takes from its pod.
	pod = load(t, `{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostUsers: false,
		securityContext: {appArmorProfile: {type: RuntimeDefault}, seLinuxOptions: {level: s0}},
		containers: [{name: a, image: i}, {name: b, image: i, securityContext: {
			appArmorProfile: {type: Localhost, localhostProfile: p}, seLinuxOptions: {user: u, role: r, type: t}}}]}}`)
	heir, own := pod.Apps[0].SecurityContext, pod.Apps[1].SecurityContext
	for field, holds := range map[string]bool{
		"PodSpec.hostUsers":                  pod.HasOwnUsers(),
		"PodSecurityContext.appArmorProfile": heir.AppArmorProfile.Type == manifest.AppArmorDefault,
		"PodSecurityContext.seLinuxOptions":  heir.SELinuxOptions.Confines(),
		"SecurityContext.appArmorProfile":    own.AppArmorProfile != heir.AppArmorProfile,
		"SecurityContext.seLinuxOptions":     own.SELinuxOptions.Level == "",
		"AppArmorProfile.type":               own.AppArmorProfile.Type == manifest.AppArmorLocalhost,
		"AppArmorProfile.localhostProfile":   own.AppArmorProfile.LocalhostProfile == "p",
		"SELinuxOptions.user":                own.SELinuxOptions.User == "u",
		"SELinuxOptions.role":                own.SELinuxOptions.Role == "r",
		"SELinuxOptions.type":                own.SELinuxOptions.Type == "t",
		"SELinuxOptions.level":               heir.SELinuxOptions.Level == "s0",
	} {
		matters[field] = holds
	}

	walkUpstream(t, kubernetes.Fields(), reflect.TypeFor[corev1.Pod](), "Pod", func(owner reflect.Type, name string) {
		if field := owner.Name() + "." + name; !matters[field] {
			t.Errorf("%s is called honoured, but it changes nothing or %s lacks it", field, kubernetesSample)
		}
	})
}

// Each field that is not honoured must be listed or reported under its own name.
func TestNoOtherFieldIsSilent(t *testing.T) {
	for _, sections := range []format.Table{slices.Concat(kubernetes.Fields(), workloads.Fields()), appc.Fields(),
		bundle.Fields()} {
		for _, section := range sections {
			for _, row := range section.Rows {
				row.Each(func(name, _ string) {
					for _, lenient := range []bool{false, true} {
						s := format.NewFilter(&document.Findings{}, sections, lenient)
						s.Walk(document.Root("", tree(t, fmt.Sprintf(`{%q: "0x"}`, name))), section.Name)
						got := [3]int{len(s.Irrelevant), len(s.Warnings), len(s.Errors)}
						want := [3]int{0, 0, 1}
						switch {
						case row.Honoured != "":
							want = [3]int{}
						case row.Irrelevant != "":
							want = [3]int{1, 0, 0}
						case row.Warns || (lenient && !row.Isolates):
							want = [3]int{0, 1, 0}
						}
						if got != want {
							t.Errorf("%s.%s, lenient %v: got %v listed, warnings and errors, want %v", section.Name,
								name, lenient, got, want)
						}
					}
				})
			}
		}
	}
}

func supportTable(sections format.Table) string {
	var out strings.Builder
	out.WriteString("| In | Fields | Verdict | Note |\n|---|---|---|---|\n")
	for _, section := range sections {
		label := section.Name
		for _, row := range section.Rows {
			var names []string
			row.Each(func(name, _ string) { names = append(names, "`"+name+"`") })
			verdict := "honoured"
			if row.Irrelevant != "" {
				verdict = "irrelevant"
			} else if row.Unsupported != "" {
				verdict = "unsupported"
			}
			if row.Harmless != "" {
				verdict += " unless `" + strings.ReplaceAll(row.Harmless, "|", "` or `") + "`"
			}
			if row.Warns {
				verdict += "; a warning"
			} else if row.Unsupported != "" && row.Isolates {
				verdict += ", even with `--lenient`"
			}
			fmt.Fprintf(&out, "| %s | %s | %s | %s |\n", label, strings.Join(names, ", "), verdict, row.Note)
			label = ""
		}
	}
	return out.String()
}

// TestSupportTablesAreCurrent writes the tables when it is given -rewrite.
func TestSupportTablesAreCurrent(t *testing.T) {
	const marker = "<!-- Generated by: go test ./manifest -run SupportTables -rewrite -->\n"
	for page, sections := range map[string]format.Table{"../docs/reference/kubernetes.md": kubernetes.Fields(),
		"../docs/reference/compose.md":         compose.Fields(),
		"../docs/reference/workload-fields.md": workloads.Fields(), "../docs/reference/bundles.md": bundle.Fields()} {
		prose, table, found := strings.Cut(readFile(t, page), marker)
		switch want := supportTable(sections); {
		case !found:
			t.Errorf("%s lacks the line %s", page, marker)
		case flag.Lookup("rewrite").Value.String() == "true":
			if err := os.WriteFile(page, []byte(prose+marker+want), 0o644); err != nil {
				t.Error(err)
			}
		case table != want:
			t.Errorf("the table in %s is out of date; see the comment above it", page)
		}
	}
}
