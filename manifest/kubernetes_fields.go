package manifest

import "slices"

// kubernetesFields gives every field its verdict. The sections have the names
// of the types in k8s.io/api, and docs/reference/kubernetes.md is made from them.
func kubernetesFields() []fieldSection {
	return slices.Concat(podFields(), containerFields(), volumeFields(), objectFields())
}

func podFields() []fieldSection {
	return []fieldSection{
		section("Pod",
			honour("apiVersion kind metadata>ObjectMeta spec>PodSpec", ""),
			skip("status", "")),
		section(
			"PodTemplateSpec",
			honour("metadata>ObjectMeta spec>PodSpec", "a template's own name and namespace are irrelevant"),
		),
		section(
			"ObjectMeta",
			honour("name generateName namespace labels>* annotations>*", ""),
			skip("uid", "each run has a new one"),
			skip(
				"selfLink resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences finalizers managedFields",
				"",
			),
		),
		sectionOf[Pod](
			"PodSpec",
			honour(
				"containers>Container initContainers>Container volumes>Volume restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds "+
					"hostname hostnameOverride hostAliases>HostAlias dnsConfig>PodDNSConfig hostNetwork hostIPC shareProcessNamespace",
				"",
			),
			honour("securityContext>PodSecurityContext resources>ResourceRequirements", "").isolating(),
			honour("dnsPolicy", "every policy but `None` means the host's resolver"),
			skip(
				"nodeName nodeSelector affinity tolerations topologySpreadConstraints schedulerName schedulingGates schedulingGroup "+
					"priority priorityClassName preemptionPolicy overhead evictionResponders",
				"nothing is scheduled or evicted",
			),
			skip(
				"serviceAccountName serviceAccount automountServiceAccountToken enableServiceLinks subdomain",
				"there is no API server, Service or cluster DNS",
			),
			lack("imagePullSecrets", "pulls use Docker's credential files").warning(),
			lack("hostPID", "podinit is PID 1 of the pod's own namespace"),
			lack("hostUsers", "a pod has no user namespace of its own").unless("true").isolating(),
			lack("runtimeClassName", "podinit is the runtime").isolating(),
			lack("os", "podinit runs Linux programs").unless("linux"),
			lack("setHostnameAsFQDN", "there is no cluster domain; use `hostnameOverride`"),
			lack("ephemeralContainers readinessGates resourceClaims", "only a cluster can act on it"),
		).without(podIdentity),
		sectionOf[HostAlias]("HostAlias", honour("ip hostnames", "")),
		sectionOf[DNSConfig]("PodDNSConfig", honour("nameservers searches options>PodDNSConfigOption", "")),
		sectionOf[DNSOption]("PodDNSConfigOption", honour("name value", "")),
		sectionOf[PodSecurityContext](
			"PodSecurityContext",
			honour(
				"runAsUser runAsGroup runAsNonRoot supplementalGroups supplementalGroupsPolicy fsGroup fsGroupChangePolicy "+
					"seccompProfile>SeccompProfile",
				"",
			),
			honour("sysctls>Sysctl", "any of the pod's own network and IPC namespaces"),
			skip("seLinuxChangePolicy windowsOptions", ""),
			lack("seLinuxOptions", noLSM).isolating(),
			lack("appArmorProfile", noLSM).unless("Unconfined").isolating(),
		),
		sectionOf[Sysctl]("Sysctl", honour("name value", "")),
		sectionOf[SeccompProfile]("SeccompProfile",
			honour("type", ""),
			honour("localhostProfile", "a path from the manifest's folder")),
		sectionOf[Resources]("ResourceRequirements",
			honour("limits>ResourceList requests>ResourceList", ""),
			lack("claims", "only a cluster can act on it")),
		sectionOf[ResourceList](
			"ResourceList",
			honour("cpu memory", ""),
			lack("ephemeral-storage", "use of the disk is not limited").warning(),
			lack(
				"hugepages-64Ki hugepages-2Mi hugepages-32Mi hugepages-1Gi */*",
				"podinit hands out no huge pages or devices",
			).unless("0"),
		),
	}
}

func containerFields() []fieldSection {
	return []fieldSection{
		sectionOf[App](
			"Container",
			honour(
				"name image imagePullPolicy command args workingDir env>EnvVar envFrom>EnvFromSource ports>ContainerPort volumeMounts>VolumeMount "+
					"restartPolicy restartPolicyRules>ContainerRestartRule startupProbe>Probe readinessProbe>Probe livenessProbe>Probe lifecycle>Lifecycle "+
					"terminationMessagePath terminationMessagePolicy",
				"",
			),
			honour("securityContext>SecurityContext resources>ResourceRequirements", "").isolating(),
			skip("resizePolicy", "nothing is resized"),
			lack("stdin stdinOnce tty", "only -i and -t give an app input or a terminal"),
			lack("volumeDevices", "there are no block volumes"),
		),
		sectionOf[SecurityContext]("SecurityContext",
			honour("runAsUser runAsGroup runAsNonRoot readOnlyRootFilesystem allowPrivilegeEscalation privileged "+
				"capabilities>Capabilities seccompProfile>SeccompProfile", ""),
			skip("windowsOptions", ""),
			lack("procMount", "it needs a user namespace").unless("Default"),
			lack("seLinuxOptions", noLSM).isolating(),
			lack("appArmorProfile", noLSM).unless("Unconfined").isolating()),
		sectionOf[Capabilities]("Capabilities", honour("add drop", "")),
		sectionOf[Port]("ContainerPort",
			honour("name containerPort protocol hostPort hostIP", "")),
		sectionOf[EnvVar]("EnvVar", honour("name value valueFrom>EnvVarSource", "")),
		section(
			"EnvVarSource",
			honour(
				"fieldRef>ObjectFieldSelector resourceFieldRef>ResourceFieldSelector configMapKeyRef>KeySelector secretKeyRef>KeySelector",
				"",
			),
			lack("fileKeyRef", "variables are settled before the pod starts"),
		),
		section("KeySelector", honour("name key optional", "")),
		section("ObjectFieldSelector", honour("apiVersion fieldPath", "")),
		section("ResourceFieldSelector", honour("containerName resource divisor", "")),
		section("EnvFromSource", honour("prefix configMapRef>EnvSource secretRef>EnvSource", "")),
		section("EnvSource", honour("name optional", "")),
		sectionOf[VolumeMount]("VolumeMount",
			honour("name mountPath", ""),
			honour("readOnly subPath subPathExpr", "").isolating(),
			skip("recursiveReadOnly", "a read-only mount is always recursive"),
			lack("mountPropagation", "mounts are private").unless("None"),
			lack("bindMountOptions", "").isolating()),
		sectionOf[RestartRule]("ContainerRestartRule", honour("action exitCodes>ContainerRestartRuleOnExitCodes", "")),
		sectionOf[ExitCodes]("ContainerRestartRuleOnExitCodes", honour("operator values", "")),
		sectionOf[Probe](
			"Probe",
			honour(
				"exec>ExecAction httpGet>HTTPGetAction tcpSocket>TCPSocketAction grpc>GRPCAction initialDelaySeconds periodSeconds timeoutSeconds "+
					"successThreshold failureThreshold terminationGracePeriodSeconds",
				"",
			),
		),
		sectionOf[Lifecycle]("Lifecycle", honour("postStart>LifecycleHandler preStop>LifecycleHandler stopSignal", "")),
		sectionOf[Hook]("LifecycleHandler",
			honour("exec>ExecAction httpGet>HTTPGetAction sleep>SleepAction", ""),
			lack("tcpSocket", "the kubelet does not run it either")),
		sectionOf[ExecAction]("ExecAction", honour("command", "")),
		sectionOf[SleepAction]("SleepAction", honour("seconds", "")),
		sectionOf[HTTPGetAction]("HTTPGetAction",
			honour("port path scheme httpHeaders>HTTPHeader", ""),
			honour("host", "loopback only"),
			lack("protocol", "requests use HTTP/1.1").unless("HTTP1")),
		sectionOf[HTTPHeader]("HTTPHeader", honour("name value", "")),
		sectionOf[TCPSocketAction]("TCPSocketAction", honour("port", ""), honour("host", "loopback only")),
		sectionOf[GRPCAction]("GRPCAction",
			honour("port service", ""),
			lack("mode", "calls use no TLS").unless("Plaintext")),
	}
}

func volumeFields() []fieldSection {
	const rootOwns = "root owns the files"
	return []fieldSection{
		sectionOf[Volume](
			"Volume",
			honour(
				"name emptyDir>EmptyDirVolumeSource hostPath>HostPathVolumeSource persistentVolumeClaim>PersistentVolumeClaimVolumeSource "+
					"configMap>ConfigMapVolumeSource secret>SecretVolumeSource downwardAPI>DownwardAPIVolumeSource projected>ProjectedVolumeSource",
				"",
			),
			lack(
				"image ephemeral csi nfs iscsi fc rbd cephfs glusterfs gitRepo flexVolume flocker cinder quobyte scaleIO storageos portworxVolume "+
					"vsphereVolume photonPersistentDisk gcePersistentDisk awsElasticBlockStore azureDisk azureFile",
				"mount it on the host and use `hostPath`; without it the volume is an `emptyDir`",
			),
		),
		sectionOf[EmptyDir]("EmptyDirVolumeSource",
			honour("medium mode", ""),
			honour("sizeLimit", "with `medium: Memory`; on disk it draws a warning")),
		sectionOf[HostPath]("HostPathVolumeSource", honour("path type", "")),
		sectionOf[Claim](
			"PersistentVolumeClaimVolumeSource",
			honour("claimName", ""),
			honour("readOnly", "").isolating(),
		),
		section(
			"ConfigMapVolumeSource",
			honour("name items>KeyToPath defaultMode optional", ""),
			lack("defaultUser", rootOwns),
		),
		section(
			"SecretVolumeSource",
			honour("secretName items>KeyToPath optional", ""),
			honour("defaultMode", "").isolating(),
			lack("defaultUser", rootOwns),
		),
		section("KeyToPath", honour("key path mode", ""), lack("user", rootOwns)),
		section(
			"DownwardAPIVolumeSource",
			honour("items>DownwardAPIVolumeFile defaultMode", ""),
			lack("defaultUser", rootOwns),
		),
		section("DownwardAPIVolumeFile",
			honour("path mode fieldRef>ObjectFieldSelector resourceFieldRef>ResourceFieldSelector", ""),
			lack("user", rootOwns)),
		section(
			"ProjectedVolumeSource",
			honour("sources>VolumeProjection defaultMode", ""),
			lack("defaultUser", rootOwns),
		),
		section("VolumeProjection",
			honour("configMap>Projection secret>Projection downwardAPI>DownwardAPIProjection", ""),
			lack("serviceAccountToken clusterTrustBundle podCertificate", "only a cluster can issue it")),
		section("Projection", honour("name items>KeyToPath optional", "")),
		section("DownwardAPIProjection", honour("items>DownwardAPIVolumeFile", "")),
	}
}

func objectFields() []fieldSection {
	return []fieldSection{
		section(
			"ConfigMap",
			honour("apiVersion kind metadata>ObjectMeta data>* binaryData>*", ""),
			skip("immutable", "it is read once"),
		),
		section(
			"Secret",
			honour("apiVersion kind metadata>ObjectMeta data>* stringData>*", ""),
			skip("immutable type", ""),
		),
		section(
			"PersistentVolumeClaim",
			honour("apiVersion kind metadata>ObjectMeta spec>PersistentVolumeClaimSpec", ""),
			skip("status", ""),
		),
		section(
			"PersistentVolumeClaimSpec",
			honour("accessModes>*", ""),
			honour(
				"volumeName storageClassName selector>ClaimSelector resources>VolumeResourceRequirements",
				"they choose a PersistentVolume",
			),
			skip("volumeAttributesClassName", ""),
			lack("volumeMode", "a claim is a directory").unless("Filesystem"),
			lack("dataSource dataSourceRef", "a new claim starts empty"),
		),
		section("ClaimSelector", honour("matchLabels>* matchExpressions>ClaimRequirement", "")),
		section("ClaimRequirement", honour("key operator values>*", "")),
		section("VolumeResourceRequirements", honour("requests>*", "a claim can grow past it"), skip("limits", "")),
		section(
			"PersistentVolume",
			honour("apiVersion kind metadata>ObjectMeta spec>PersistentVolumeSpec", ""),
			skip("status", ""),
		),
		section(
			"PersistentVolumeSpec",
			honour("hostPath>HostPathVolumeSource local>LocalVolumeSource", ""),
			honour("claimRef>ObjectReference storageClassName capacity>* accessModes>*", "they choose a claim"),
			skip(
				"nodeAffinity persistentVolumeReclaimPolicy volumeAttributesClassName",
				"there is one node, and podinit deletes no claim",
			),
			lack("volumeMode", "a claim is a directory").unless("Filesystem"),
			lack("mountOptions", "").isolating(),
			lack(
				"csi nfs iscsi fc rbd cephfs glusterfs flexVolume flocker cinder quobyte scaleIO storageos portworxVolume "+
					"vsphereVolume photonPersistentDisk gcePersistentDisk awsElasticBlockStore azureDisk azureFile",
				"mount it on the host and use `hostPath`; without it the claim is a directory under the state root",
			),
		),
		section("LocalVolumeSource", honour("path", "a directory"), skip("fsType", "")),
		section(
			"ObjectReference",
			honour("name namespace", ""),
			skip("apiVersion kind uid resourceVersion fieldPath", ""),
		),
	}
}
