package appc

import (
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// Fields gives every field of appc's pod manifest its verdict.
func Fields() format.Table { return table }

var table = format.Table{
	{Name: "PodManifest", Model: (*manifest.Pod)(nil), NotInline: "version dialect", Rows: []format.Row{
		{Honoured: "acKind acVersion apps>RuntimeApp volumes>Volume annotations>NameValue"},
		{Honoured: "isolators>*", Isolates: true},
		{Irrelevant: "userLabels userAnnotations"},
		{
			Unsupported: "ports",
			Note: "publish a port with --publish; on the host's network (`hostNetwork`, --net host) " +
				"`hostPort` may repeat the app's port",
		},
	}},
	{Name: "RuntimeApp", Model: (*manifest.App)(nil), NotInline: "bundle rootfs", Rows: []format.Row{
		{Honoured: "name image>Image app>App mounts>Mount annotations>NameValue"},
		{Honoured: "readOnlyRootFS", Isolates: true},
	}},
	{Name: "Image", Rows: []format.Row{{Honoured: "id name labels>NameValue"}}},
	{Name: "App", Model: (*manifest.App)(nil), NotInline: "name image bundle rootfs annotations", Rows: []format.Row{
		{Honoured: "exec>* supplementaryGIDs>* workingDirectory environment>NameValue " +
			"eventHandlers>EventHandler mountPoints>MountPoint ports>Port"},
		{Honoured: "user group", Isolates: true},
		{Honoured: "isolators>*", Isolates: true},
		{Irrelevant: "userLabels userAnnotations"},
	}},
	// An image cannot set podinit's own fields.
	{Name: "ImageApp", Rows: []format.Row{
		{Honoured: "exec>* supplementaryGIDs>* workingDirectory environment>NameValue " +
			"eventHandlers>EventHandler mountPoints>MountPoint ports>Port"},
		{Honoured: "user group", Isolates: true},
		{Honoured: "isolators>*", Isolates: true},
		{Irrelevant: "userLabels userAnnotations"},
	}},
	{Name: "NameValue", Rows: []format.Row{{Honoured: "name value"}}},
	{Name: "EventHandler", Rows: []format.Row{{Honoured: "name exec>*"}}},
	{Name: "MountPoint", Rows: []format.Row{
		{Honoured: "name path"},
		{Honoured: "readOnly", Isolates: true},
	}},
	{Name: "Port", Rows: []format.Row{{Honoured: "name protocol port count socketActivated"}}},
	{Name: "Mount", Rows: []format.Row{{Honoured: "volume path appVolume>Volume"}}},
	{Name: "Volume", Rows: []format.Row{
		{Honoured: "name kind source recursive mode uid gid"},
		{Honoured: "readOnly", Isolates: true},
	}},
	{Name: "Isolator", Rows: []format.Row{{Honoured: "name value>*"}}},
	{Name: "Amounts", Rows: []format.Row{
		{Honoured: "request limit"},
		{Unsupported: "default"},
	}},
	{Name: "CapabilitySet", Rows: []format.Row{{Honoured: "set>*"}}},
	{Name: "SyscallSet", Rows: []format.Row{{Honoured: "set>* errno"}}},
}
