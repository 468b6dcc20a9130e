package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"podinit/internal/document"
	"podinit/manifest"
)

// oneSource returns the one of the names that the map holds, and its value.
func (r *PodReader) oneSource(at document.Place, names ...string) (string, document.Place) {
	if !r.Thinned(at) {
		r.OneOf(at, names...)
	}
	for _, name := range names {
		if r.IsMap(at.Field(name)) {
			return name, at.Field(name)
		}
	}
	return "", document.Place{}
}

// maxTextBytes bounds the text that a pod's variables and files come to.
const maxTextBytes = 8 * manifest.MaxFileBytes

// copying bounds what references can multiply, as the limits on a file bound aliases.
func (r *PodReader) copying(at document.Place, size int) bool {
	const perItem = 128
	before := r.copiedBytes
	r.copiedBytes += size + perItem
	if r.copiedBytes > maxTextBytes && before <= maxTextBytes {
		r.Errorf(at, "the pod's variables and files come to more than %d MiB", maxTextBytes>>20)
	}
	return !r.exhausted()
}

func (r *PodReader) exhausted() bool { return r.copiedBytes > maxTextBytes || r.Full() }

// readEnv resolves envFrom and valueFrom. Their values are never expanded.
func (r *PodReader) readEnv(a *manifest.App) {
	r.pinHandlers(a)
	var env manifest.Env
	add := func(at document.Place, name, value string, secret bool) {
		if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			r.Errorf(at, "the value for %s is binary, so it can be a file but not a variable", name)
		} else if r.copying(at, len(name)+len(value)) {
			env = append(env,
				manifest.EnvVar{Name: name, Value: manifest.Literal(manifest.Verbatim(value)), Secret: secret})
		}
	}
	for _, from := range r.Maps(a.At().Field("envFrom")) {
		var prefix string
		r.Decode(from.Field("prefix"), &prefix)
		if prefix != "" {
			r.CheckVariableName(from.Field("prefix"), prefix)
		}
		source, at := r.oneSource(from, "configMapRef", "secretRef")
		if source == "" || r.exhausted() {
			continue
		}
		if o := r.require(at.Field("name"), kindOf(source), r.OptionalBool(at.Field("optional"))); o != nil {
			for _, key := range slices.Sorted(maps.Keys(o.data)) {
				add(at, prefix+key, o.data[key], o.Kind == "Secret")
			}
		}
	}
	for i, variable := range a.Env {
		item := a.At().Field("env").Index(i)
		switch from := item.Field("valueFrom"); {
		case !r.IsMap(from):
			env = append(env, variable)
		case variable.Value != "":
			r.Errorf(from, "cannot be used with `value`; keep one")
		case !r.exhausted():
			if value, secret, found := r.valueFrom(a, from); found {
				add(from, variable.Name, value, secret || variable.Secret)
				path := from.Field("fieldRef").Field("fieldPath").Text()
				if strings.HasPrefix(path, "status.") && !r.exhausted() && len(env) > 0 {
					env[len(env)-1].StatusField = path
				}
			}
		}
	}
	a.Env = env
}

func kindOf(source string) string {
	if strings.HasPrefix(source, "secret") {
		return "Secret"
	}
	return "ConfigMap"
}

func (r *PodReader) valueFrom(a *manifest.App, from document.Place) (value string, secret, found bool) {
	switch source, at := r.oneSource(from, "fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef"); source {
	case "":
		return "", false, false
	case "fieldRef":
		return r.podField(at, false), false, true
	case "resourceFieldRef":
		return r.resourceField(at, a), false, true
	default:
		optional := r.OptionalBool(at.Field("optional"))
		o := r.require(at.Field("name"), kindOf(source), optional)
		if o == nil {
			return "", false, false
		}
		value, found = r.key(at.Field("key"), o, false, optional)
		return value, o.Kind == "Secret", found
	}
}

// key returns one value of a ConfigMap or Secret, and reports one that is missing.
func (r *PodReader) key(at document.Place, o *Object, asFile, optional bool) (string, bool) {
	key := at.Text()
	value, found := o.data[key]
	binary, isBinary := o.binaryData[key]
	switch {
	case key == "":
		r.Errorf(at, "is required: a key of %s", o)
	case found:
	case isBinary && asFile:
		return binary, true
	case optional || o.broken || r.Full():
	case isBinary:
		r.Errorf(at, "%q is in the `binaryData` of %s, so it can be a file but not a variable", key, o)
	default:
		keys := slices.Sorted(maps.Keys(o.data))
		r.Errorf(at, "%s has no key %q%s", o, key,
			cmp.Or(document.DidYouMean(key, keys), "; its keys are: "+cmp.Or(strings.Join(keys, ", "), "none")))
	}
	return value, found
}

// pinHandlers gives exec handlers the kubelet's words. A probe sees each `value`
// as it is written, and "" for a `valueFrom`; a hook sees no variables.
func (r *PodReader) pinHandlers(a *manifest.App) {
	written := map[string]string{}
	for _, variable := range slices.Concat(a.Env, r.opts.Env) {
		written[variable.Name] = string(variable.Value)
		if variable.Secret {
			written[variable.Name] = ""
		}
	}
	for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
		if probe := a.Probe(kind); probe != nil && probe.Exec != nil {
			for i, word := range probe.Exec.Command {
				if !r.exhausted() {
					probe.Exec.Command[i] = manifest.Verbatim(manifest.Expand(word, written))
					r.copying(a.At().Field(kind.String()+"Probe"), len(probe.Exec.Command[i]))
				}
			}
		}
	}
	for _, hook := range []*manifest.Hook{a.Lifecycle.PostStart, a.Lifecycle.PreStop} {
		if hook != nil && hook.Exec != nil {
			for i, word := range hook.Exec.Command {
				hook.Exec.Command[i] = manifest.Verbatim(word)
			}
		}
	}
}

// readMounts expands subPathExpr, which sees the final variables.
func (r *PodReader) readMounts(a *manifest.App) {
	var values, shownValues map[string]string
	for i := range a.VolumeMounts {
		mount, at := &a.VolumeMounts[i], a.At().Field("volumeMounts").Index(i).Field("subPathExpr")
		if mount.MountPath != "" && !strings.HasPrefix(mount.MountPath, "/") {
			mount.MountPath = "/" + mount.MountPath
		}
		var expression string
		r.Decode(at, &expression)
		if expression == "" || r.exhausted() {
			continue
		}
		if mount.SubPath != "" {
			r.Errorf(at, "cannot be used with `subPath`; keep one")
		}
		if values == nil {
			_, values = a.Variables()
			_, shownValues = a.Redacted().Variables()
		}
		mount.SubPath = manifest.ExpandWith(expression, func(name string) (string, bool) {
			if values[name] == "" && !hasErrorsInItems(r.Findings, a.At().Field("env"), a.At().Field("envFrom")) {
				r.Errorf(at, "the container has no value for $(%s)", name)
			}
			return values[name], values[name] != ""
		})
		if shown := manifest.Expand(expression, shownValues); shown != mount.SubPath {
			mount.ShowSubPathAs(shown)
		}
		r.copying(at, len(mount.SubPath))
	}
}

func hasErrorsInItems(f *document.Findings, places ...document.Place) bool {
	return slices.ContainsFunc(f.Errors, func(p manifest.Problem) bool {
		return slices.ContainsFunc(places,
			func(at document.Place) bool { return strings.HasPrefix(p.Field, at.Path()+"[") })
	})
}
