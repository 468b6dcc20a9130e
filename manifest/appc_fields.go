package manifest

// appcFields gives every field of appc's pod manifest its verdict.
func appcFields() []fieldSection {
	process := []fieldRow{
		honour(
			"exec>* supplementaryGIDs>* workingDirectory environment>NameValue eventHandlers>EventHandler mountPoints>MountPoint ports>Port",
			"",
		),
		honour("user group", "").isolating(),
		honour("isolators>*", "").isolating(),
		skip("userLabels userAnnotations", ""),
	}
	return []fieldSection{
		sectionOf[Pod](
			"PodManifest",
			honour("acKind acVersion apps>RuntimeApp volumes>Volume annotations>NameValue", ""),
			honour("isolators>*", "").isolating(),
			skip("userLabels userAnnotations", ""),
			lack(
				"ports",
				"publish a port with --publish; on the host's network (`hostNetwork`, --net host) `hostPort` may repeat the app's port",
			),
		).without("version dialect"),
		sectionOf[App]("RuntimeApp",
			honour("name image>Image app>App mounts>Mount annotations>NameValue", ""),
			honour("readOnlyRootFS", "").isolating(),
		).without("bundle rootfs"),
		section("Image", honour("id name labels>NameValue", "")),
		sectionOf[App]("App", process...).without("name image bundle rootfs annotations"),
		// An image cannot set podinit's own fields.
		section("ImageApp", process...),
		section("NameValue", honour("name value", "")),
		section("EventHandler", honour("name exec>*", "")),
		section("MountPoint", honour("name path", ""), honour("readOnly", "").isolating()),
		section("Port", honour("name protocol port count socketActivated", "")),
		section("Mount", honour("volume path appVolume>Volume", "")),
		section("Volume", honour("name kind source recursive mode uid gid", ""), honour("readOnly", "").isolating()),
		section("Isolator", honour("name value>*", "")),
		section("Amounts", honour("request limit", ""), lack("default", "")),
		section("CapabilitySet", honour("set>*", "")),
		section("SyscallSet", honour("set>* errno", "")),
	}
}
