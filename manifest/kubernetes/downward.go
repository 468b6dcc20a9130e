package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// podField resolves a fieldRef, for a file or for a variable.
func (r *PodReader) podField(ref document.Place, asFile bool) string {
	if version := ref.Field("apiVersion"); version.Text() != "" && version.Text() != "v1" {
		r.Errorf(version, "must be v1")
	}
	var path string
	p, at := r.Result, ref.Field("fieldPath")
	r.Decode(at, &path)
	if path == "spec.host" {
		// The API server still knows this older name.
		path = "spec.nodeName"
	}
	name, key, hasKey := strings.Cut(path, "['")
	values := p.Labels
	if name == "metadata.annotations" {
		values = p.Annotations
	}
	switch isMap := name == "metadata.labels" || name == "metadata.annotations"; {
	case isMap && strings.HasSuffix(key, "']"):
		return values[strings.TrimSuffix(key, "']")]
	case isMap && !hasKey && asFile:
		return quotedLines(values)
	case isMap && !hasKey:
		r.Errorf(at, "a variable holds one value; write %s['KEY']", name)
		return ""
	}
	known := "metadata.name, metadata.namespace, metadata.uid"
	if !asFile {
		known += ", spec.nodeName, spec.serviceAccountName, status.hostIP, status.hostIPs, status.podIP, status.podIPs"
	}
	if !slices.Contains(strings.Split(known, ", "), path) {
		r.Errorf(at, "%q is not one of %s, metadata.labels['KEY'], metadata.annotations['KEY']", path, known)
		return ""
	}
	return r.scalarField(path)
}

// scalarField returns the value at a known path that is no label or annotation.
func (r *PodReader) scalarField(path string) string {
	switch p := r.Result; path {
	case "metadata.name":
		return r.name
	case "metadata.namespace":
		return cmp.Or(p.Namespace, manifest.DefaultNamespace)
	case "metadata.uid":
		return p.UID
	case "spec.nodeName":
		return r.opts.Machine.Name
	case "spec.serviceAccountName":
		return cmp.Or(p.At().Field("serviceAccountName").Text(), p.At().Field("serviceAccount").Text(), "default")
	default:
		// Pod.Joined replaces the addresses once they are known.
		return manifest.LoopbackAddress
	}
}

func quotedLines(values map[string]string) string {
	lines := slices.Sorted(maps.Keys(values))
	for i, key := range lines {
		lines[i] = key + "=" + strconv.Quote(values[key])
	}
	return strings.Join(lines, "\n")
}

// resourceField resolves a resourceFieldRef. The app is nil for a volume, which must name one.
func (r *PodReader) resourceField(ref document.Place, a *manifest.App) string {
	if name := ref.Field("containerName"); name.Text() != "" || a == nil {
		i := slices.IndexFunc(r.Result.Apps, func(app *manifest.App) bool { return app.Name == name.Text() })
		if name.Text() == "" {
			r.Errorf(name, "is required in a volume")
			return ""
		} else if i < 0 {
			r.Errorf(name, "there is no container %q%s", name.Text(),
				document.DidYouMean(name.Text(), r.Result.AppNames()))
			return ""
		}
		a = r.Result.Apps[i]
	}
	var divisor manifest.Quantity
	r.Decode(ref.Field("divisor"), &divisor)
	if divisor.Milli() == 0 {
		divisor = "1"
	}
	storage := func(list string) (amount manifest.Quantity) {
		r.Decode(a.At().Field("resources").Field(list).Field("ephemeral-storage"), &amount)
		return amount
	}
	own, pod, machine := &a.Resources, &r.Result.Resources, r.opts.Machine
	amount, unit := int64(0), divisor.Value()
	switch at := ref.Field("resource"); at.Text() {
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
		// A container has no huge pages, so their amount is 0.
		if !strings.HasPrefix(at.Text(), "limits.hugepages-") && !strings.HasPrefix(at.Text(), "requests.hugepages-") {
			r.Errorf(at, "must be `limits.` or `requests.`, followed by cpu, memory or ephemeral-storage")
		}
	}
	return strconv.FormatInt(amount/unit+min(1, amount%unit), 10)
}
