package manifest

import (
	"reflect"

	"podinit/internal/document"
)

// explainUnknown reports a key that t lacks, if the model knows better than to call it misspelt: it may be an
// unsupported field of Kubernetes, another tool's name for one of ours, or a field at the wrong level.
func (d *Compiler) explainUnknown(at document.Place, e *document.Entry, t reflect.Type) (reported bool) {
	key := document.KeyPlace(at, e)
	if advice, known := unsupportedField(t, e.Key); known {
		d.Errorf(key, "is not supported%s", advice)
		d.SilenceField(at, UnsupportedMark)
		return true
	}
	if meant := otherToolsName(e.Key); d.HasField(t, meant) {
		d.SuggestField(at, e, t, meant)
		return true
	}
	if inside := d.pathInside(t, e.Key); inside != "" {
		d.Errorf(key, "unknown field; did you mean `%s`?", inside)
		d.SilenceField(at, inside)
		return true
	}
	if elsewhere := d.homeElsewhere(t, e.Key); elsewhere != "" {
		d.Errorf(key, "unknown field here; it belongs %s", elsewhere)
		return true
	}
	return false
}

// otherToolsName gives our name for a field of Compose, Kubernetes, OTP and the like.
func otherToolsName(key string) string {
	for _, field := range otherToolsFields {
		if field.theirs == key {
			return field.ours
		}
	}
	return ""
}

var otherToolsFields = []struct{ theirs, ours string }{
	{"containers", "apps"}, {"services", "apps"}, {"children", "members"}, {"apps", "members"},
	{"cmd", "command"}, {"exec", "command"}, {"entrypoint", "command"}, {"environment", "env"},
	{"dependsOn", "after"}, {"depends_on", "after"}, {"restart", "restartPolicy"},
	{"cwd", "workingDir"}, {"workdir", "workingDir"}, {"ulimits", "rlimits"},
	{"volumes", "volumeMounts"}, {"mounts", "volumeMounts"}, {"healthcheck", "readinessProbe"},
	{"intensity", "maxRestarts"}, {"port", "containerPort"}, {"path", "mountPath"},
	{"user", "runAsUser"}, {"uid", "runAsUser"}, {"gid", "runAsGroup"},
}

// pathInside finds a key that was written a level or two too high, and
// returns its path from t, or "".
func (d *Compiler) pathInside(t reflect.Type, key string) string {
	for i := range t.NumField() {
		f := t.Field(i)
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		// An app has several probes and hooks, so a key in one could be meant for any.
		if !document.Writable(f) || inner.Kind() != reflect.Struct || inner == reflect.TypeFor[Probe]() ||
			inner == reflect.TypeFor[Hook]() {
			continue
		}
		for _, name := range []string{key, otherToolsName(key)} {
			if d.HasField(inner, name) {
				return document.FieldName(f) + "." + name
			}
		}
		if rest := d.pathInside(inner, key); rest != "" {
			return document.FieldName(f) + "." + rest
		}
	}
	return ""
}

// homeElsewhere says where a key that t lacks is at home, or returns "".
func (d *Compiler) homeElsewhere(t reflect.Type, key string) string {
	pod, app := reflect.TypeFor[Pod](), reflect.TypeFor[App]()
	switch {
	case t == reflect.TypeFor[SecurityContext]() && d.HasField(reflect.TypeFor[PodSecurityContext](), key):
		return "in the pod's `securityContext`"
	case t == reflect.TypeFor[PodSecurityContext]() && d.HasField(reflect.TypeFor[SecurityContext](), key):
		return "in an app's `securityContext`"
	case (t == pod || t == app) && d.HasField(reflect.TypeFor[Group](), key):
		return "in a group, under `groups`"
	case (t == app || t == reflect.TypeFor[Group]()) && d.HasField(pod, key):
		return "at the top level, as a setting of the pod"
	case (t == pod || t == reflect.TypeFor[Group]()) && d.HasField(app, key):
		return "in an app"
	}
	return ""
}
