package kubernetes

import "podinit/internal/document"

// allowReadOnlyPropagation lets a read-only mount ask for HostToContainer, with a warning. Without that, it can only
// miss what the host mounts later. A writable one stays refused, since its writes could land beneath such a mount.
func (r *PodReader) allowReadOnlyPropagation(container document.Place) {
	for _, mount := range container.Field("volumeMounts").Items() {
		if mount.Field("mountPropagation").Text() == "HostToContainer" && mount.Field("readOnly").Text() == "true" {
			r.Warnf(mount.Take("mountPropagation"), "is not set for one mount: the container sees what the host mounts "+
				"later only if the operator's file has `mountPropagation: HostToContainer`")
		}
	}
}
