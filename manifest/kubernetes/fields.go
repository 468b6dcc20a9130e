package kubernetes

import (
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

const (
	// podIdentity lists the native fields that a Pod says in its own way.
	podIdentity = "version name namespace dialect labels annotations apps"
	rootOwns    = "root owns the files"
)

// Fields gives every field of a Pod, and of the objects that it uses, its verdict. The sections have the names of
// the types in k8s.io/api, and docs/reference/kubernetes.md is made from them.
func Fields() format.Table { return table }

var table = format.Table{
	{Name: "Pod", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>PodSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "PodTemplateSpec", Rows: []format.Row{
		{
			Honoured: "metadata>ObjectMeta spec>PodSpec",
			Note:     "a template's own name and namespace are irrelevant",
		},
	}},
	{Name: "ObjectMeta", Rows: []format.Row{
		{Honoured: "name generateName namespace labels>* annotations>*"},
		{Irrelevant: "uid", Note: "each run has a new one"},
		{Irrelevant: "selfLink resourceVersion generation creationTimestamp deletionTimestamp " +
			"deletionGracePeriodSeconds ownerReferences finalizers managedFields"},
	}},
	{Name: "PodSpec", Model: (*manifest.Pod)(nil), NotInline: podIdentity, Rows: []format.Row{
		{Honoured: "containers>Container initContainers>Container volumes>Volume restartPolicy " +
			"terminationGracePeriodSeconds activeDeadlineSeconds hostname hostnameOverride " +
			"hostAliases>HostAlias dnsConfig>PodDNSConfig hostNetwork hostIPC shareProcessNamespace"},
		{Honoured: "securityContext>PodSecurityContext resources>ResourceRequirements", Isolates: true},
		{
			Honoured: "dnsPolicy subdomain enableServiceLinks",
			Note:     "off its namespace's network a pod has the host's resolver, unless the policy is `None`",
		},
		{
			Irrelevant: "nodeName nodeSelector affinity tolerations topologySpreadConstraints schedulerName " +
				"schedulingGates schedulingGroup priority priorityClassName preemptionPolicy overhead " +
				"evictionResponders",
			Note: "nothing is scheduled or evicted",
		},
		{
			Irrelevant: "serviceAccountName serviceAccount automountServiceAccountToken",
			Note:       "there is no API server",
		},
		{Unsupported: "imagePullSecrets", Warns: true, Note: "pulls use Docker's credential files"},
		{Unsupported: "hostPID", Note: "podinit is PID 1 of the pod's own namespace"},
		{Honoured: "hostUsers", Isolates: true, Note: "`false` needs the real root"},
		{Unsupported: "runtimeClassName", Isolates: true, Note: "podinit is the runtime"},
		{Unsupported: "os", Harmless: "linux", Note: "podinit runs Linux programs"},
		{Unsupported: "setHostnameAsFQDN", Note: "give the full name as `hostnameOverride`"},
		{
			Unsupported: "ephemeralContainers readinessGates resourceClaims",
			Note:        "only a cluster can act on it",
		},
	}},
	{Name: "HostAlias", Model: (*manifest.HostAlias)(nil), Rows: []format.Row{{Honoured: "ip hostnames"}}},
	{Name: "PodDNSConfig", Model: (*manifest.DNSConfig)(nil), Rows: []format.Row{
		{Honoured: "nameservers searches options>PodDNSConfigOption"},
	}},
	{Name: "PodDNSConfigOption", Model: (*manifest.DNSOption)(nil), Rows: []format.Row{{Honoured: "name value"}}},
	{Name: "PodSecurityContext", Model: (*manifest.PodSecurityContext)(nil), Rows: []format.Row{
		{Honoured: "runAsUser runAsGroup runAsNonRoot supplementalGroups supplementalGroupsPolicy fsGroup " +
			"fsGroupChangePolicy seccompProfile>SeccompProfile"},
		{Honoured: "sysctls>Sysctl", Note: "any of the pod's own network and IPC namespaces"},
		{Irrelevant: "seLinuxChangePolicy windowsOptions"},
		labelsRow(),
	}},
	{Name: "Sysctl", Model: (*manifest.Sysctl)(nil), Rows: []format.Row{{Honoured: "name value"}}},
	{Name: "SeccompProfile", Model: (*manifest.SeccompProfile)(nil), Rows: []format.Row{
		{Honoured: "type"},
		{Honoured: "localhostProfile", Note: "a path from the manifest's folder"},
	}},
	{Name: "AppArmorProfile", Model: (*manifest.AppArmorProfile)(nil), Rows: []format.Row{
		{Honoured: "type localhostProfile"},
	}},
	{Name: "SELinuxOptions", Model: (*manifest.SELinuxOptions)(nil), Rows: []format.Row{
		{Honoured: "user role type level"},
	}},
	{Name: "ResourceRequirements", Model: (*manifest.Resources)(nil), Rows: []format.Row{
		{Honoured: "limits>ResourceList requests>ResourceList"},
		{Unsupported: "claims", Note: "only a cluster can act on it"},
	}},
	{Name: "ResourceList", Model: (*manifest.ResourceList)(nil), Rows: []format.Row{
		{Honoured: "cpu memory"},
		{Unsupported: "ephemeral-storage", Warns: true, Note: "use of the disk is not limited"},
		{
			Unsupported: "hugepages-64Ki hugepages-2Mi hugepages-32Mi hugepages-512Mi hugepages-1Gi hugepages-16Gi */*",
			Harmless:    "0",
			Note:        "podinit hands out no huge pages or devices",
		},
	}},
	{Name: "Container", Model: (*manifest.App)(nil), Rows: []format.Row{
		{Honoured: "name image imagePullPolicy command args workingDir env>EnvVar envFrom>EnvFromSource " +
			"ports>ContainerPort volumeMounts>VolumeMount restartPolicy " +
			"restartPolicyRules>ContainerRestartRule startupProbe>Probe readinessProbe>Probe " +
			"livenessProbe>Probe lifecycle>Lifecycle terminationMessagePath terminationMessagePolicy"},
		{Honoured: "securityContext>SecurityContext resources>ResourceRequirements", Isolates: true},
		{Irrelevant: "resizePolicy", Note: "nothing is resized"},
		{Unsupported: "stdin stdinOnce tty", Note: "only -i and -t give an app input or a terminal"},
		{Unsupported: "volumeDevices", Note: "there are no block volumes"},
	}},
	{Name: "SecurityContext", Model: (*manifest.SecurityContext)(nil), Rows: []format.Row{
		{Honoured: "runAsUser runAsGroup runAsNonRoot readOnlyRootFilesystem allowPrivilegeEscalation " +
			"privileged capabilities>Capabilities seccompProfile>SeccompProfile"},
		{Irrelevant: "windowsOptions"},
		{Unsupported: "procMount", Harmless: "Default", Note: "give `maskedPaths` and `readonlyPaths` in `podinit/spec`"},
		labelsRow(),
	}},
	{Name: "Capabilities", Model: (*manifest.Capabilities)(nil), Rows: []format.Row{{Honoured: "add drop"}}},
	{Name: "ContainerPort", Model: (*manifest.Port)(nil), Rows: []format.Row{
		{Honoured: "name containerPort protocol hostPort hostIP"},
	}},
	{Name: "EnvVar", Model: (*manifest.EnvVar)(nil), Rows: []format.Row{
		{Honoured: "name value valueFrom>EnvVarSource"},
	}},
	{Name: "EnvVarSource", Rows: []format.Row{
		{Honoured: "fieldRef>ObjectFieldSelector resourceFieldRef>ResourceFieldSelector " +
			"configMapKeyRef>KeySelector secretKeyRef>KeySelector"},
		{Unsupported: "fileKeyRef", Note: "variables are settled before the pod starts"},
	}},
	{Name: "KeySelector", Rows: []format.Row{{Honoured: "name key optional"}}},
	{Name: "ObjectFieldSelector", Rows: []format.Row{{Honoured: "apiVersion fieldPath"}}},
	{Name: "ResourceFieldSelector", Rows: []format.Row{{Honoured: "containerName resource divisor"}}},
	{Name: "EnvFromSource", Rows: []format.Row{
		{Honoured: "prefix configMapRef>EnvSource secretRef>EnvSource"},
	}},
	{Name: "EnvSource", Rows: []format.Row{{Honoured: "name optional"}}},
	{Name: "VolumeMount", Model: (*manifest.VolumeMount)(nil), Rows: []format.Row{
		{Honoured: "name mountPath"},
		{Honoured: "readOnly subPath subPathExpr", Isolates: true},
		{Irrelevant: "recursiveReadOnly", Note: "a read-only mount is always recursive"},
		{Unsupported: "mountPropagation", Harmless: "None", Note: "mounts are private"},
		{Unsupported: "bindMountOptions", Isolates: true},
	}},
	{Name: "ContainerRestartRule", Model: (*manifest.RestartRule)(nil), Rows: []format.Row{
		{Honoured: "action exitCodes>ContainerRestartRuleOnExitCodes"},
	}},
	{Name: "ContainerRestartRuleOnExitCodes", Model: (*manifest.ExitCodes)(nil), Rows: []format.Row{
		{Honoured: "operator values"},
	}},
	{Name: "Probe", Model: (*manifest.Probe)(nil), Rows: []format.Row{
		{Honoured: "exec>ExecAction httpGet>HTTPGetAction tcpSocket>TCPSocketAction grpc>GRPCAction " +
			"initialDelaySeconds periodSeconds timeoutSeconds successThreshold failureThreshold " +
			"terminationGracePeriodSeconds"},
	}},
	{Name: "Lifecycle", Model: (*manifest.Lifecycle)(nil), Rows: []format.Row{
		{Honoured: "postStart>LifecycleHandler preStop>LifecycleHandler stopSignal"},
	}},
	{Name: "LifecycleHandler", Model: (*manifest.Hook)(nil), Rows: []format.Row{
		{Honoured: "exec>ExecAction httpGet>HTTPGetAction sleep>SleepAction"},
		{Unsupported: "tcpSocket", Note: "the kubelet does not run it either"},
	}},
	{Name: "ExecAction", Model: (*manifest.ExecAction)(nil), Rows: []format.Row{{Honoured: "command"}}},
	{Name: "SleepAction", Model: (*manifest.SleepAction)(nil), Rows: []format.Row{{Honoured: "seconds"}}},
	{Name: "HTTPGetAction", Model: (*manifest.HTTPGetAction)(nil), Rows: []format.Row{
		{Honoured: "port path scheme httpHeaders>HTTPHeader"},
		{Honoured: "host", Note: "loopback only"},
		{Unsupported: "protocol", Harmless: "HTTP1", Note: "requests use HTTP/1.1"},
	}},
	{Name: "HTTPHeader", Model: (*manifest.HTTPHeader)(nil), Rows: []format.Row{{Honoured: "name value"}}},
	{Name: "TCPSocketAction", Model: (*manifest.TCPSocketAction)(nil), Rows: []format.Row{
		{Honoured: "port"},
		{Honoured: "host", Note: "loopback only"},
	}},
	{Name: "GRPCAction", Model: (*manifest.GRPCAction)(nil), Rows: []format.Row{
		{Honoured: "port service"},
		{Unsupported: "mode", Harmless: "Plaintext", Note: "calls use no TLS"},
	}},
	{Name: "Volume", Model: (*manifest.Volume)(nil), Rows: []format.Row{
		{Honoured: "name emptyDir>EmptyDirVolumeSource hostPath>HostPathVolumeSource " +
			"persistentVolumeClaim>PersistentVolumeClaimVolumeSource configMap>ConfigMapVolumeSource " +
			"secret>SecretVolumeSource downwardAPI>DownwardAPIVolumeSource projected>ProjectedVolumeSource"},
		{
			Unsupported: "image ephemeral csi nfs iscsi fc rbd cephfs glusterfs gitRepo flexVolume flocker cinder " +
				"quobyte scaleIO storageos portworxVolume vsphereVolume photonPersistentDisk gcePersistentDisk " +
				"awsElasticBlockStore azureDisk azureFile",
			Note: "mount it on the host and use `hostPath`; without it the volume is an `emptyDir`",
		},
	}},
	{Name: "EmptyDirVolumeSource", Model: (*manifest.EmptyDir)(nil), Rows: []format.Row{
		{Honoured: "medium mode"},
		{Honoured: "sizeLimit", Note: "with `medium: Memory`; on disk it draws a warning"},
	}},
	{Name: "HostPathVolumeSource", Model: (*manifest.HostPath)(nil), Rows: []format.Row{{Honoured: "path type"}}},
	{Name: "PersistentVolumeClaimVolumeSource", Model: (*manifest.Claim)(nil), Rows: []format.Row{
		{Honoured: "claimName"},
		{Honoured: "readOnly", Isolates: true},
	}},
	{Name: "ConfigMapVolumeSource", Rows: []format.Row{
		{Honoured: "name items>KeyToPath defaultMode optional"},
		{Unsupported: "defaultUser", Note: rootOwns},
	}},
	{Name: "SecretVolumeSource", Rows: []format.Row{
		{Honoured: "secretName items>KeyToPath optional"},
		{Honoured: "defaultMode", Isolates: true},
		{Unsupported: "defaultUser", Note: rootOwns},
	}},
	{Name: "KeyToPath", Rows: []format.Row{
		{Honoured: "key path mode"},
		{Unsupported: "user", Note: rootOwns},
	}},
	{Name: "DownwardAPIVolumeSource", Rows: []format.Row{
		{Honoured: "items>DownwardAPIVolumeFile defaultMode"},
		{Unsupported: "defaultUser", Note: rootOwns},
	}},
	{Name: "DownwardAPIVolumeFile", Rows: []format.Row{
		{Honoured: "path mode fieldRef>ObjectFieldSelector resourceFieldRef>ResourceFieldSelector"},
		{Unsupported: "user", Note: rootOwns},
	}},
	{Name: "ProjectedVolumeSource", Rows: []format.Row{
		{Honoured: "sources>VolumeProjection defaultMode"},
		{Unsupported: "defaultUser", Note: rootOwns},
	}},
	{Name: "VolumeProjection", Rows: []format.Row{
		{Honoured: "configMap>Projection secret>Projection downwardAPI>DownwardAPIProjection"},
		{
			Unsupported: "serviceAccountToken clusterTrustBundle podCertificate",
			Note:        "only a cluster can issue it",
		},
	}},
	{Name: "Projection", Rows: []format.Row{{Honoured: "name items>KeyToPath optional"}}},
	{Name: "DownwardAPIProjection", Rows: []format.Row{{Honoured: "items>DownwardAPIVolumeFile"}}},
	{Name: "ConfigMap", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta data>* binaryData>*"},
		{Irrelevant: "immutable", Note: "it is read once"},
	}},
	{Name: "Secret", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta data>* stringData>*"},
		{Irrelevant: "immutable type"},
	}},
	{Name: "PersistentVolumeClaim", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>PersistentVolumeClaimSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "PersistentVolumeClaimSpec", Rows: []format.Row{
		{Honoured: "accessModes>*"},
		{
			Honoured: "volumeName storageClassName selector>ClaimSelector resources>VolumeResourceRequirements",
			Note:     "they choose a PersistentVolume",
		},
		{Irrelevant: "volumeAttributesClassName"},
		{Unsupported: "volumeMode", Harmless: "Filesystem", Note: "a claim is a directory"},
		{Unsupported: "dataSource dataSourceRef", Note: "a new claim starts empty"},
	}},
	{Name: "ClaimSelector", Rows: []format.Row{
		{Honoured: "matchLabels>* matchExpressions>ClaimRequirement"},
	}},
	{Name: "ClaimRequirement", Rows: []format.Row{{Honoured: "key operator values>*"}}},
	{Name: "VolumeResourceRequirements", Rows: []format.Row{
		{Honoured: "requests>*", Note: "a claim can grow past it"},
		{Irrelevant: "limits"},
	}},
	{Name: "PersistentVolume", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>PersistentVolumeSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "PersistentVolumeSpec", Rows: []format.Row{
		{Honoured: "hostPath>HostPathVolumeSource local>LocalVolumeSource"},
		{
			Honoured: "claimRef>ObjectReference storageClassName capacity>* accessModes>*",
			Note:     "they choose a claim",
		},
		{
			Irrelevant: "nodeAffinity persistentVolumeReclaimPolicy volumeAttributesClassName",
			Note:       "there is one node, and podinit deletes no claim",
		},
		{Unsupported: "volumeMode", Harmless: "Filesystem", Note: "a claim is a directory"},
		{Unsupported: "mountOptions", Isolates: true},
		{
			Unsupported: "csi nfs iscsi fc rbd cephfs glusterfs flexVolume flocker cinder quobyte scaleIO " +
				"storageos portworxVolume vsphereVolume photonPersistentDisk gcePersistentDisk " +
				"awsElasticBlockStore azureDisk azureFile",
			Note: "mount it on the host and use `hostPath`; without it the claim is a directory under the " +
				"state root",
		},
	}},
	{Name: "LocalVolumeSource", Rows: []format.Row{
		{Honoured: "path", Note: "a directory"},
		{Irrelevant: "fsType"},
	}},
	{Name: "ObjectReference", Rows: []format.Row{
		{Honoured: "name namespace"},
		{Irrelevant: "apiVersion kind uid resourceVersion fieldPath"},
	}},
}

// labelsRow is the same in a pod's securityContext and in a container's.
func labelsRow() format.Row {
	return format.Row{
		Honoured: "appArmorProfile>AppArmorProfile seLinuxOptions>SELinuxOptions",
		Isolates: true,
		Note:     "refused on a host that would not enforce it",
	}
}
