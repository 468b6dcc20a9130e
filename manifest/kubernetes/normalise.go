package kubernetes

import (
	"net/url"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// This file rewrites the values that a native manifest may not have, but with which a cluster runs the pod.

// normaliseSpec gives a PodSpec's odd values the meaning that they have on a cluster.
func (r *PodReader) normaliseSpec(spec document.Place) {
	// The API server makes 1 of a negative grace period.
	grace := spec.Field("terminationGracePeriodSeconds")
	if strings.HasPrefix(grace.Text(), "-") && grace.Node.Kind == document.Number {
		grace.Node.Text = "1"
	}
	for _, container := range Containers(spec) {
		r.dropUnknownCapabilities(container.Field("securityContext").Field("capabilities"))
		r.allowReadOnlyPropagation(container)
		if path := container.Field("terminationMessagePath"); isRelative(path) {
			path.Node.Text = "/" + path.Text()
		}
		for _, name := range []string{"startupProbe", "readinessProbe", "livenessProbe"} {
			normaliseHTTPPath(container.Field(name))
		}
		lifecycle := container.Field("lifecycle")
		normaliseHTTPPath(lifecycle.Field("postStart"))
		normaliseHTTPPath(lifecycle.Field("preStop"))
		// With any other handler that cannot work, the container would never be ready.
		r.dropIfPortIsUnknown(container, container, "livenessProbe")
		r.dropIfPortIsUnknown(container, lifecycle, "preStop")
	}
}

func isRelative(path document.Place) bool {
	return path.Text() != "" && path.Node.Kind == document.String && !strings.HasPrefix(path.Text(), "/")
}

// dropUnknownCapabilities takes out the names that a runtime would skip. A misspelt one in `drop` stays an error,
// since the container would keep the capability.
func (r *PodReader) dropUnknownCapabilities(capabilities document.Place) {
	isBlank := func(item document.Place) bool { return item.Node.Kind == document.String && item.Text() == "" }
	capabilities.Field("drop").RemoveItems(isBlank)
	capabilities.Field("add").RemoveItems(func(item document.Place) bool {
		_, err := manifest.ParseCapability(item.Text())
		if err == nil || item.Node.Kind != document.String {
			return false
		}
		if !isBlank(item) {
			r.Warnf(item, "is ignored, as on a cluster: %v", err)
		}
		return true
	})
	for _, key := range []string{"add", "drop"} {
		list := capabilities.Field(key).Node
		if list != nil && list.Kind == document.List && len(list.Items) == 0 {
			capabilities.Node.Remove(key)
		}
	}
}

// normaliseHTTPPath reads a handler's path as the kubelet does: as a URL of which only the path and the query count,
// or failing that as text to be escaped.
func normaliseHTTPPath(handler document.Place) {
	path := handler.Field("httpGet").Field("path")
	switch u, err := url.Parse(path.Text()); {
	case path.Text() == "":
	case err != nil:
		path.Node.Text = (&url.URL{Path: "/" + strings.TrimPrefix(path.Text(), "/")}).RequestURI()
	case u.Scheme == "http" || u.Scheme == "https":
		path.Node.Text = u.RequestURI()
	}
}

// dropIfPortIsUnknown takes out a handler that names a port which the container lacks. The kubelet logs an error in
// place of running it, and lets the container be.
func (r *PodReader) dropIfPortIsUnknown(container, owner document.Place, handler string) {
	port := owner.Field(handler).FirstOf("httpGet", "tcpSocket").Field("port")
	if port.Text() == "" || port.Node.Kind != document.String || strings.Trim(port.Text(), "0123456789") == "" {
		return
	}
	var names []string
	for _, declared := range container.Field("ports").Items() {
		names = append(names, declared.Field("name").Text())
	}
	if !slices.Contains(names, port.Text()) {
		r.Warnf(port, "the container has no port named %q, so its %s never runs, as on a cluster%s",
			port.Text(), handler, document.DidYouMean(port.Text(), names))
		owner.Node.Remove(handler)
	}
}
