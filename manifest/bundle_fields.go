package manifest

// bundleFields gives every field of an OCI runtime configuration its verdict.
// The sections have the names of the types in runtime-spec's specs-go.
func bundleFields() []fieldSection {
	const noUserNamespace = "a pod has no user namespace of its own"
	return []fieldSection{
		section("Spec",
			honour("ociVersion hostname annotations>* mounts>Mount", ""),
			honour("root>Root process>Process linux>Linux", "").isolating(),
			skip("solaris windows vm zos freebsd", ""),
			lack("domainname", ""),
			lack("hooks", "podinit runs nothing on the host; `lifecycle` hooks run in the app").isolating()),
		section("Root", honour("path readonly", "")),
		section(
			"Process",
			honour(
				"args>* env>* cwd user>User capabilities>LinuxCapabilities rlimits>POSIXRlimit noNewPrivileges oomScoreAdj",
				"",
			),
			skip("consoleSize commandLine", ""),
			lack("terminal", "only -i and -t give an app input or a terminal").warning(),
			lack("apparmorProfile", noLSM).unless("unconfined").isolating(),
			lack("selinuxLabel", noLSM).isolating(),
			lack("scheduler ioPriority execCPUAffinity", ""),
		),
		section(
			"User",
			honour("uid gid additionalGids>*", ""),
			skip("username", ""),
			lack("umask", "the umask is 022").unless("18").isolating(),
		),
		section(
			"LinuxCapabilities",
			honour("bounding>* permitted>* inheritable>* ambient>*", ""),
			skip("effective", "execve recomputes it"),
		),
		section("POSIXRlimit", honour("type hard soft", "")),
		section("Mount",
			honour("destination type source", ""),
			honour("options>*", "").isolating(),
			lack("uidMappings gidMappings", noUserNamespace).isolating()),
		section(
			"Linux",
			honour(
				"namespaces>LinuxNamespace resources>LinuxResources sysctl>* seccomp>LinuxSeccomp maskedPaths>* readonlyPaths>*",
				"",
			),
			skip("cgroupsPath", "the app's cgroup is under the pod's"),
			lack("rootfsPropagation", "mounts are private").unless("private|rprivate"),
			lack("uidMappings gidMappings", noUserNamespace).isolating(),
			lack("mountLabel", noLSM).isolating(),
			lack("devices netDevices memoryPolicy personality timeOffsets", ""),
			lack("intelRdt", "").isolating(),
		),
		section(
			"LinuxNamespace",
			honour("type", ""),
			lack("path", "an app joins only its pod's namespaces").isolating(),
		),
		section("LinuxResources",
			honour("devices>LinuxDeviceCgroup memory>LinuxMemory cpu>LinuxCPU pids>LinuxPids", ""),
			lack("blockIO hugepageLimits network rdma unified", "").isolating()),
		section("LinuxDeviceCgroup", honour("allow type major minor access", "")),
		section("LinuxMemory",
			honour("limit reservation swap", ""),
			skip("useHierarchy checkBeforeUpdate", ""),
			lack("swappiness", "").unless("-1"),
			lack("disableOOMKiller", ""),
			lack("kernel kernelTCP", "").unless("0|-1").isolating()),
		section("LinuxCPU",
			honour("shares quota period", ""),
			lack("burst realtimeRuntime realtimePeriod", ""),
			lack("cpus mems idle", "").isolating()),
		section("LinuxPids", honour("limit", "")),
		section("LinuxSeccomp",
			honour("defaultAction defaultErrnoRet architectures>* flags>* syscalls>LinuxSyscall", ""),
			lack("listenerPath listenerMetadata", "a pod has no seccomp agent").isolating()),
		section("LinuxSyscall", honour("names>* action errnoRet args>LinuxSeccompArg", "")),
		section("LinuxSeccompArg", honour("index value valueTwo op", "")),
	}
}
