package compose

import "podinit/manifest/internal/format"

const (
	ownAddr = "podinit chooses the addresses; use the services' names"
)

// Fields gives every field of the Compose specification its verdict. One inside an unsupported or irrelevant field
// shares that field's.
func Fields() format.Table {
	return format.Table{
		{Name: "project", Rows: []format.Row{
			{Honoured: "name", Note: "It is the namespace, with hyphens for underscores"},
			{Honoured: "services>* networks>* volumes>* secrets>* configs>* include>include"},
			{Irrelevant: "version"},
			{Unsupported: "jobs", Note: "use a service with `profiles`, or a Kubernetes Job or CronJob"},
			{Unsupported: "models", Note: "it needs Docker's model runner"},
		}},
		{Name: "include", Rows: []format.Row{{Honoured: "path>* env_file>* project_directory", Note: "Local files only"}}},
		{Name: "service", Rows: []format.Row{
			{Honoured: "image build>build extends>extends profiles>* container_name"},
			{Honoured: "pull_policy", Note: "`daily`, `weekly` and `every_…` count as `missing`, with a warning"},
			{Honoured: "platform", Note: "It must be this machine's"},
			{Honoured: "command>* entrypoint>* environment>* env_file>env_file working_dir umask init"},
			{Honoured: "user group_add>* cap_add>* cap_drop>* privileged read_only devices>device sysctls>* ulimits>*"},
			{Honoured: "security_opt>*", Note: "`no-new-privileges`, `seccomp`, `systempaths=unconfined`, " +
				"`apparmor=unconfined` and `label=disable`"},
			{Honoured: "restart stop_signal stop_grace_period healthcheck>healthcheck depends_on>*"},
			{Honoured: "post_start>hook pre_stop>hook", Note: "One of each"},
			{Honoured: "deploy>deploy scale cpus cpu_quota cpu_period cpu_shares mem_limit mem_reservation pids_limit " +
				"oom_score_adj shm_size"},
			{Honoured: "volumes>mount tmpfs>* secrets>grant configs>grant"},
			{Honoured: "ports>port expose>* networks>* links>* hostname extra_hosts>* dns>* dns_search>* dns_opt>*"},
			{Honoured: "network_mode", Note: "`host`, `none`, `bridge` and `service:NAME`"},
			{Honoured: "ipc", Note: "`host`, `private` and `shareable`"},
			{Honoured: "labels>* label_file>* annotations>*"},
			{Irrelevant: "develop", Note: "Only `docker compose watch` reads it"},
			{Irrelevant: "cpu_count cpu_percent credential_spec isolation", Note: "They are for Windows"},
			{Unsupported: "logging", Warns: true, Note: "podinit keeps and rotates the output, for `podinit logs`"},
			{Unsupported: "tty stdin_open", Warns: true,
				Note: "a service has no terminal and no input; `podinit exec -it` gives a command both"},
			{Unsupported: "attach", Harmless: "true", Warns: true, Note: "a foreground `up` shows all output"},
			{Unsupported: "domainname mac_address", Warns: true, Note: "podinit does not set it"},
			{Unsupported: "memswap_limit mem_swappiness", Warns: true, Note: "a container with a memory limit has no swap"},
			{Unsupported: "pull_refresh_after", Warns: true, Note: "`podinit image pull` refreshes an image"},
			{Unsupported: "blkio_config cpuset cpu_rt_period cpu_rt_runtime oom_kill_disable storage_opt",
				Note: "podinit limits CPU time, memory and processes"},
			{Unsupported: "cgroup", Harmless: "private", Note: "a container has a cgroup namespace of its own"},
			{Unsupported: "cgroup_parent", Note: "the operator's file chooses the parent of all pods"},
			{Unsupported: "pid uts", Note: "a container has that namespace to itself"},
			{Unsupported: "userns_mode", Harmless: "host", Isolates: true, Note: format.NoUserNamespace},
			{Unsupported: "runtime", Harmless: "runc|crun", Isolates: true, Note: "podinit is the runtime"},
			{Unsupported: "device_cgroup_rules gpus", Note: "list each device under `devices`"},
			{Unsupported: "volumes_from", Note: "mount the same named volume in both services"},
			{Unsupported: "external_links", Note: "two projects reach each other only through published ports"},
			{Unsupported: "pre_start", Note: "use another service, with `service_completed_successfully`"},
			{Unsupported: "use_api_socket provider models", Note: "it needs Docker's daemon"},
		}},
		{Name: "extends", Rows: []format.Row{{Honoured: "service file"}}},
		{Name: "env_file", Rows: []format.Row{{Honoured: "path required format"}}},
		{Name: "build", Rows: []format.Row{
			{Honoured: "context dockerfile dockerfile_inline target args>* labels>* tags>* no_cache pull network " +
				"cache_from>* cache_to>* additional_contexts>* extra_hosts>* shm_size ssh>* secrets>grant ulimits>*",
				Note: "They are passed to docker, podman or buildah"},
			{Irrelevant: "platforms isolation provenance sbom", Note: "The image is built for this machine alone"},
			{Unsupported: "entitlements privileged no_cache_filter", Warns: true, Note: "only Docker's builder has it"},
		}},
		{Name: "healthcheck", Rows: []format.Row{
			{Honoured: "test>* interval timeout retries start_period start_interval disable"},
		}},
		{Name: "dependency", Rows: []format.Row{{Honoured: "condition required restart"}}},
		{Name: "hook", Rows: []format.Row{
			{Honoured: "command>*"},
			{Unsupported: "user privileged working_dir environment", Isolates: true,
				Note: "a hook runs as the container's command does"},
		}},
		{Name: "device", Rows: []format.Row{{Honoured: "source target permissions", Note: "Paths, and not CDI's names"}}},
		{Name: "ulimit", Rows: []format.Row{{Honoured: "soft hard"}}},
		{Name: "deploy", Rows: []format.Row{
			{Honoured: "replicas resources>resources restart_policy>restart_policy update_config>update_config"},
			{Irrelevant: "mode endpoint_mode labels placement rollback_config", Note: "They are for a swarm"},
		}},
		{Name: "resources", Rows: []format.Row{{Honoured: "limits>limits reservations>reservations"}}},
		{Name: "limits", Rows: []format.Row{{Honoured: "cpus memory pids"}}},
		{Name: "reservations", Rows: []format.Row{
			{Honoured: "cpus memory"},
			{Irrelevant: "generic_resources"},
			{Unsupported: "devices", Note: "list each device under the service's `devices`"},
		}},
		{Name: "restart_policy", Rows: []format.Row{
			{Honoured: "condition delay max_attempts"},
			{Honoured: "window", Note: "`max_attempts` then counts the restarts within it"},
		}},
		{Name: "update_config", Rows: []format.Row{
			{Honoured: "order parallelism delay monitor"},
			{Unsupported: "failure_action", Harmless: "pause", Warns: true,
				Note: "an update that fails pauses; `podinit rollout undo` goes back"},
			{Unsupported: "max_failure_ratio", Warns: true, Note: "an update pauses at its first failure"},
		}},
		{Name: "port", Rows: []format.Row{
			{Honoured: "target published host_ip protocol", Note: "TCP and UDP"},
			{Irrelevant: "name mode app_protocol"},
		}},
		{Name: "mount", Rows: []format.Row{
			{Honoured: "type source target read_only bind>bind volume>mount.volume tmpfs>tmpfs",
				Note: "The types `volume`, `bind` and `tmpfs`"},
			{Irrelevant: "consistency"},
			{Unsupported: "image", Note: "an image cannot be mounted; copy its files with another service"},
		}},
		{Name: "bind", Rows: []format.Row{
			{Honoured: "create_host_path recursive"},
			{Irrelevant: "selinux", Note: format.NoLSM},
			{Unsupported: "propagation", Harmless: "rprivate|private", Warns: true,
				Note: "the operator's file says whether the host's later mounts appear"},
		}},
		{Name: "mount.volume", Rows: []format.Row{{Honoured: "nocopy subpath"}, {Irrelevant: "labels"}}},
		{Name: "tmpfs", Rows: []format.Row{{Honoured: "size mode"}}},
		{Name: "grant", Rows: []format.Row{
			{Honoured: "source target"},
			{Honoured: "uid gid mode", Note: "As under Docker, a `file` keeps its own, with a warning"},
		}},
		{Name: "attachment", Rows: []format.Row{
			{Honoured: "aliases>* use_service_name_alias"},
			{Irrelevant: "priority gw_priority", Note: "All networks have the same way out"},
			{Unsupported: "ipv4_address ipv6_address link_local_ips", Note: ownAddr},
			{Unsupported: "mac_address interface_name driver_opts", Warns: true, Note: "podinit does not set it"},
		}},
		{Name: "network", Rows: []format.Row{
			{Honoured: "internal"},
			{Irrelevant: "name attachable labels"},
			{Unsupported: "driver", Harmless: "bridge|overlay|default", Note: "each network is a private bridge"},
			{Unsupported: "external", Note: "two projects reach each other only through published ports; " +
				"`include` makes one project of them"},
			{Unsupported: "ipam driver_opts enable_ipv6", Warns: true, Note: ownAddr},
			{Unsupported: "enable_ipv4", Harmless: "true", Warns: true, Note: ownAddr},
		}},
		{Name: "volume", Rows: []format.Row{
			{Honoured: "name", Note: "It names the claim, within the project"},
			{Honoured: "external>external", Note: "The claim of that name in the namespace `default`, which must exist"},
			{Honoured: "driver_opts>*", Note: "Only `o: bind` with a `device`"},
			{Irrelevant: "labels"},
			{Unsupported: "driver", Harmless: "local", Note: "mount the storage on the host, and bind it"},
		}},
		{Name: "external", Rows: []format.Row{{Honoured: "name"}}},
		{Name: "secret or config", Rows: []format.Row{
			{Honoured: "file environment content"},
			{Irrelevant: "name labels"},
			{Unsupported: "external driver driver_opts template_driver",
				Note: "it needs a swarm; use `file` or `environment`"},
		}},
	}
}

// namedSections gives, for each field that maps the user's names to something, the section of that thing.
func namedSections(section string) map[string]string {
	switch section {
	case "project":
		return map[string]string{
			"services": "service", "networks": "network", "volumes": "volume",
			"secrets": "secret or config", "configs": "secret or config",
		}
	case "service":
		return map[string]string{"depends_on": "dependency", "networks": "attachment", "ulimits": "ulimit"}
	case "build":
		return map[string]string{"ulimits": "ulimit"}
	default:
		return nil
	}
}
