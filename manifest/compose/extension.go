package compose

import (
	"strings"

	"podinit/internal/document"
	"podinit/manifest/internal/format"
)

// withExtensions returns the place of the service's native manifest, with x-podinit written over it. That holds
// fields of a native app, `pod` for those of its pod, and `restartUnhealthy`.
func (s *service) withExtensions() document.Place {
	stated := false
	// The project's come first, so that the service's own win.
	for _, at := range []document.Place{s.extensions[1], s.extensions[0]} {
		if !at.Written() || !s.Expect(at, document.Map, "a map of podinit's own fields") {
			continue
		}
		if restart := at.Take("restartUnhealthy"); restart.Written() {
			s.Decode(restart, &s.template.Container.RestartsUnhealthy)
			stated = true
		}
		if pod := at.Take("pod"); pod.Written() && s.Expect(pod, document.Map, "a map of a native pod's fields") {
			s.refuseFields(pod, "name namespace dialect apps groups include holdOnFailure envFile")
			format.Underlay(pod, s.pod)
			s.pod = pod.Pinned()
		}
		s.refuseFields(at, "name role after image rootfs bundle replicas profiles enabled envFile")
		format.Underlay(at, s.app)
		s.app = at.Pinned()
	}
	if !stated && (s.app.Has("readinessProbe") || s.app.Has("livenessProbe")) {
		// The user's own probes mean what they do in a native manifest.
		s.template.Container.RestartsUnhealthy = false
	}
	s.pod.Child("apps", document.List, s.at).Push(s.app)
	at := s.at
	at.Node = s.pod
	return at
}

// refuseFields takes out the native fields for which Compose has its own, or that a service cannot have.
func (s *service) refuseFields(at document.Place, names string) {
	for _, name := range strings.Fields(names) {
		if field := at.Take(name); field.Written() {
			s.Errorf(field, "cannot be set in %s: a service is one app, which Compose's own fields name and start",
				extensionKey)
		}
	}
}
