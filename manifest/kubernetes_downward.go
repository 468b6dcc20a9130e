package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// podField resolves a fieldRef, for a file or for a variable.
func (r *podReader) podField(ref place, asFile bool) string {
	if version := ref.field("apiVersion"); version.written() && version.text() != "v1" {
		r.errorf(version, "must be v1")
	}
	var path string
	p, at := r.pod, ref.field("fieldPath")
	decodeInto(r.decoder, at, &path)
	for name, values := range map[string]map[string]string{"metadata.labels": p.Labels, "metadata.annotations": p.Annotations} {
		if key, found := strings.CutPrefix(path, name+"['"); found && strings.HasSuffix(key, "']") {
			return values[strings.TrimSuffix(key, "']")]
		} else if path == name && asFile {
			return quotedLines(values)
		} else if path == name {
			r.errorf(at, "a variable holds one value; write %s['KEY']", name)
			return ""
		}
	}
	fields := map[string]string{
		"metadata.name":      r.name,
		"metadata.namespace": cmp.Or(p.Namespace, defaultNamespace),
		"metadata.uid":       p.UID,
	}
	if !asFile {
		maps.Copy(fields, map[string]string{
			"spec.nodeName":           r.opts.Machine.Name,
			"spec.serviceAccountName": cmp.Or(p.at.field("serviceAccountName", "serviceAccount").text(), "default"),
			"status.podIP":            loopbackAddress,
			"status.podIPs":           loopbackAddress,
			"status.hostIP":           loopbackAddress,
			"status.hostIPs":          loopbackAddress,
		})
	}
	value, known := fields[path]
	if !known {
		r.errorf(
			at,
			"%q is not one of %s, metadata.labels['KEY'], metadata.annotations['KEY']",
			path,
			strings.Join(slices.Sorted(maps.Keys(fields)), ", "),
		)
	}
	return value
}

func quotedLines(values map[string]string) string {
	lines := slices.Sorted(maps.Keys(values))
	for i, key := range lines {
		lines[i] = key + "=" + strconv.Quote(values[key])
	}
	return strings.Join(lines, "\n")
}

// resourceField resolves a resourceFieldRef. The app is nil for a volume, which must name one.
func (r *podReader) resourceField(ref place, a *App) string {
	if name := ref.field("containerName"); name.text() != "" || a == nil {
		i := slices.IndexFunc(r.pod.Apps, func(app *App) bool { return app.Name == name.text() })
		if name.text() == "" {
			r.errorf(name, "is required in a volume")
			return ""
		} else if i < 0 {
			r.errorf(name, "there is no container %q%s", name.text(), didYouMean(name.text(), r.pod.names(false)))
			return ""
		}
		a = r.pod.Apps[i]
	}
	var divisor Quantity
	decodeInto(r.decoder, ref.field("divisor"), &divisor)
	if divisor.Milli() == 0 {
		divisor = "1"
	}
	storage := func(list string) (amount Quantity) {
		decodeInto(r.decoder, a.at.field("resources").field(list).field("ephemeral-storage"), &amount)
		return amount
	}
	own, pod, machine := &a.Resources, &r.pod.Resources, r.opts.Machine
	amount, unit := int64(0), divisor.Value()
	switch at := ref.field("resource"); at.text() {
	case "limits.cpu":
		amount, unit = cmp.Or(own.Limits.CPU.Milli(), pod.Limits.CPU.Milli(), machine.CPUs*1000), divisor.Milli()
	case "requests.cpu":
		amount, unit = cmp.Or(own.Requests.CPU, own.Limits.CPU).Milli(), divisor.Milli()
	case "limits.memory":
		amount = cmp.Or(own.Limits.Memory.Value(), pod.Limits.Memory.Value(), machine.MemoryBytes)
	case "requests.memory":
		amount = own.Requests.Memory.Value()
	case "limits.ephemeral-storage":
		amount = cmp.Or(storage("limits").Value(), machine.StorageBytes)
	case "requests.ephemeral-storage":
		amount = cmp.Or(storage("requests"), storage("limits")).Value()
	default:
		r.errorf(at, "must be `limits.` or `requests.`, followed by cpu, memory or ephemeral-storage")
	}
	return strconv.FormatInt(amount/unit+min(1, amount%unit), 10)
}
