package bundle

import "podinit/manifest/internal/format"

// Fields gives every field of an OCI runtime configuration its verdict. The sections have the names of the types in
// runtime-spec's specs-go, and docs/reference/bundles.md is made from them.
func Fields() format.Table { return table }

var table = format.Table{
	{Name: "Spec", Rows: []format.Row{
		{Honoured: "ociVersion hostname annotations>* mounts>Mount"},
		{Honoured: "root>Root process>Process linux>Linux", Isolates: true},
		{Irrelevant: "solaris windows vm zos freebsd"},
		{Unsupported: "domainname"},
		{
			Unsupported: "hooks",
			Isolates:    true,
			Note:        "podinit runs nothing on the host; `lifecycle` hooks run in the app",
		},
	}},
	{Name: "Root", Rows: []format.Row{{Honoured: "path readonly"}}},
	{Name: "Process", Rows: []format.Row{
		{Honoured: "args>* env>* cwd user>User capabilities>LinuxCapabilities rlimits>POSIXRlimit " +
			"noNewPrivileges oomScoreAdj"},
		{Irrelevant: "consoleSize commandLine"},
		{Unsupported: "terminal", Warns: true, Note: "only -i and -t give an app input or a terminal"},
		{Unsupported: "apparmorProfile", Harmless: "unconfined", Isolates: true, Note: format.NoLSM},
		{Unsupported: "selinuxLabel", Isolates: true, Note: format.NoLSM},
		{Unsupported: "scheduler ioPriority execCPUAffinity"},
	}},
	{Name: "User", Rows: []format.Row{
		{Honoured: "uid gid additionalGids>*"},
		{Irrelevant: "username"},
		{Unsupported: "umask", Harmless: "18", Isolates: true, Note: "the umask is 022"},
	}},
	{Name: "LinuxCapabilities", Rows: []format.Row{
		{Honoured: "bounding>* permitted>* inheritable>* ambient>*"},
		{Irrelevant: "effective", Note: "execve recomputes it"},
	}},
	{Name: "POSIXRlimit", Rows: []format.Row{{Honoured: "type hard soft"}}},
	{Name: "Mount", Rows: []format.Row{
		{Honoured: "destination type source"},
		{Honoured: "options>*", Isolates: true},
		{Unsupported: "uidMappings gidMappings", Isolates: true, Note: format.NoUserNamespace},
	}},
	{Name: "Linux", Rows: []format.Row{
		{Honoured: "namespaces>LinuxNamespace resources>LinuxResources sysctl>* seccomp>LinuxSeccomp " +
			"maskedPaths>* readonlyPaths>*"},
		{Irrelevant: "cgroupsPath", Note: "the app's cgroup is under the pod's"},
		{Unsupported: "rootfsPropagation", Harmless: "private|rprivate", Note: "mounts are private"},
		{Unsupported: "uidMappings gidMappings", Isolates: true, Note: format.NoUserNamespace},
		{Unsupported: "mountLabel", Isolates: true, Note: format.NoLSM},
		{Unsupported: "devices netDevices memoryPolicy personality timeOffsets"},
		{Unsupported: "intelRdt", Isolates: true},
	}},
	{Name: "LinuxNamespace", Rows: []format.Row{
		{Honoured: "type"},
		{Unsupported: "path", Isolates: true, Note: "an app joins only its pod's namespaces"},
	}},
	{Name: "LinuxResources", Rows: []format.Row{
		{Honoured: "devices>LinuxDeviceCgroup memory>LinuxMemory cpu>LinuxCPU pids>LinuxPids"},
		{Unsupported: "blockIO", Harmless: "0", Isolates: true},
		{Unsupported: "hugepageLimits network rdma unified", Isolates: true},
	}},
	{Name: "LinuxDeviceCgroup", Rows: []format.Row{{Honoured: "allow type major minor access"}}},
	{Name: "LinuxMemory", Rows: []format.Row{
		{Honoured: "limit reservation swap"},
		{Irrelevant: "useHierarchy checkBeforeUpdate"},
		{Unsupported: "swappiness", Harmless: "-1|18446744073709551615"},
		{Unsupported: "disableOOMKiller"},
		{Unsupported: "kernel kernelTCP", Harmless: "0|-1", Isolates: true},
	}},
	{Name: "LinuxCPU", Rows: []format.Row{
		{Honoured: "shares quota period"},
		{Unsupported: "burst realtimeRuntime realtimePeriod"},
		{Unsupported: "cpus mems idle", Isolates: true},
	}},
	{Name: "LinuxPids", Rows: []format.Row{{Honoured: "limit"}}},
	{Name: "LinuxSeccomp", Rows: []format.Row{
		{Honoured: "defaultAction defaultErrnoRet architectures>* flags>* syscalls>LinuxSyscall"},
		{Unsupported: "listenerPath listenerMetadata", Isolates: true, Note: "a pod has no seccomp agent"},
	}},
	{Name: "LinuxSyscall", Rows: []format.Row{{Honoured: "names>* action errnoRet args>LinuxSeccompArg"}}},
	{Name: "LinuxSeccompArg", Rows: []format.Row{{Honoured: "index value valueTwo op"}}},
}
