package manifest

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// unknownField reports a key that t lacks, with the likeliest fix, and
// silences the field that was meant.
func (d *decoder) unknownField(at place, e *entry, t reflect.Type) {
	if d.full() {
		return
	}
	key := keyPlace(at, e)
	if advice, known := unsupportedField(t, e.key); known {
		d.errorf(key, "is not supported%s", advice)
		d.silence(joinPath(at.path, unsupportedMark))
		return
	}
	meant := otherToolsName(e.key)
	if !d.hasField(t, meant) {
		meant = ""
	}
	inside, elsewhere := d.pathInside(t, e.key), d.homeElsewhere(t, e.key)
	if meant == "" && inside == "" && elsewhere == "" {
		meant = nearest(e.key, slices.Concat(fieldNames(t), slices.Sorted(maps.Keys(d.fieldIndex(t)))))
	}
	switch {
	case meant != "":
		d.errorf(key, "unknown field; did you mean `%s`?", meant)
		if field := t.Field(d.fieldIndex(t)[meant]); !at.node.hasOwn(jsonName(field)) {
			d.silence(joinPath(at.path, jsonName(field)))
		}
	case inside != "":
		d.errorf(key, "unknown field; did you mean `%s`?", inside)
		d.silence(joinPath(at.path, inside))
	case elsewhere != "":
		d.errorf(key, "unknown field here; it belongs %s", elsewhere)
	default:
		d.errorf(key, "unknown field; the fields here are %s", strings.Join(fieldNames(t), ", "))
	}
}

func fieldNames(t reflect.Type) []string {
	var names []string
	for f := range t.Fields() {
		if writable(f) {
			names = append(names, jsonName(f))
		}
	}
	return names
}

// otherToolsName gives our name for a field of Compose, Kubernetes, OTP and the like.
func otherToolsName(key string) string {
	return map[string]string{
		"containers": "apps", "services": "apps", "children": "members", "apps": "members",
		"cmd": "command", "exec": "command", "entrypoint": "command", "environment": "env",
		"dependsOn": "after", "depends_on": "after", "restart": "restartPolicy",
		"cwd": "workingDir", "workdir": "workingDir", "ulimits": "rlimits",
		"volumes": "volumeMounts", "mounts": "volumeMounts", "healthcheck": "readinessProbe",
		"intensity": "maxRestarts", "port": "containerPort", "path": "mountPath",
		"user": "runAsUser", "uid": "runAsUser", "gid": "runAsGroup",
	}[key]
}

// pathInside finds a key that was written a level or two too high, and
// returns its path from t, or "".
func (d *decoder) pathInside(t reflect.Type, key string) string {
	for f := range t.Fields() {
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		// An app has several probes and hooks, so a key in one could be meant for any.
		if !writable(f) || inner.Kind() != reflect.Struct || inner == reflect.TypeFor[Probe]() ||
			inner == reflect.TypeFor[Hook]() {
			continue
		}
		for _, name := range []string{key, otherToolsName(key)} {
			if d.hasField(inner, name) {
				return jsonName(f) + "." + name
			}
		}
		if rest := d.pathInside(inner, key); rest != "" {
			return jsonName(f) + "." + rest
		}
	}
	return ""
}

// homeElsewhere says where a key that t lacks is at home, or returns "".
func (d *decoder) homeElsewhere(t reflect.Type, key string) string {
	pod, app := reflect.TypeFor[Pod](), reflect.TypeFor[App]()
	switch {
	case strings.HasPrefix(key, "x-"):
		return "at the top level, the only place for `x-` keys"
	case t == reflect.TypeFor[SecurityContext]() && d.hasField(reflect.TypeFor[PodSecurityContext](), key):
		return "in the pod's `securityContext`"
	case t == reflect.TypeFor[PodSecurityContext]() && d.hasField(reflect.TypeFor[SecurityContext](), key):
		return "in an app's `securityContext`"
	case (t == pod || t == app) && d.hasField(reflect.TypeFor[Group](), key):
		return "in a group, under `groups`"
	case (t == app || t == reflect.TypeFor[Group]()) && d.hasField(pod, key):
		return "at the top level, as a setting of the pod"
	case (t == pod || t == reflect.TypeFor[Group]()) && d.hasField(app, key):
		return "in an app"
	}
	return ""
}
