package workloads

import (
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// Fields adds Kubernetes' own kinds of workload, their Services and NetworkPolicies, to kubernetes.Fields.
// docs/reference/workload-fields.md is made from it.
func Fields() format.Table { return table }

var table = format.Table{
	{Name: "Deployment", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>DeploymentSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "DeploymentSpec", Model: (*manifest.DeploymentSpec)(nil), Rows: []format.Row{
		{Honoured: "replicas selector>LabelSelector template>* strategy>DeploymentStrategy minReadySeconds " +
			"revisionHistoryLimit paused progressDeadlineSeconds"},
	}},
	{Name: "DeploymentStrategy", Model: (*manifest.RolloutStrategy)(nil), Rows: []format.Row{
		{Honoured: "type rollingUpdate>RollingUpdateDeployment"},
	}},
	{Name: "RollingUpdateDeployment", Model: (*manifest.RolloutBounds)(nil), Rows: []format.Row{
		{Honoured: "maxSurge maxUnavailable"},
	}},
	{Name: "ReplicaSet", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>ReplicaSetSpec"},
		{Irrelevant: "status"},
	}},
	{
		Name:      "ReplicaSetSpec",
		Model:     (*manifest.DeploymentSpec)(nil),
		NotInline: "strategy revisionHistoryLimit paused progressDeadlineSeconds",
		Rows: []format.Row{
			{Honoured: "replicas selector>LabelSelector template>* minReadySeconds"},
		},
	},
	{Name: "StatefulSet", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>StatefulSetSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "StatefulSetSpec", Model: (*manifest.StatefulSetSpec)(nil), Rows: []format.Row{
		{Honoured: "replicas ordinals>StatefulSetOrdinals selector>LabelSelector template>* " +
			"volumeClaimTemplates>ClaimTemplate podManagementPolicy updateStrategy>StatefulSetUpdateStrategy " +
			"minReadySeconds revisionHistoryLimit " +
			"persistentVolumeClaimRetentionPolicy>ClaimRetention"},
		{Honoured: "serviceName", Note: "it is the pods' `subdomain`"},
	}},
	{Name: "StatefulSetOrdinals", Model: (*manifest.Ordinals)(nil), Rows: []format.Row{{Honoured: "start"}}},
	{Name: "StatefulSetUpdateStrategy", Model: (*manifest.StatefulStrategy)(nil), Rows: []format.Row{
		{Honoured: "type rollingUpdate>RollingUpdateStatefulSetStrategy"},
	}},
	{Name: "RollingUpdateStatefulSetStrategy", Model: (*manifest.StatefulBounds)(nil), Rows: []format.Row{
		{Honoured: "partition maxUnavailable"},
	}},
	{Name: "ClaimRetention", Model: (*manifest.ClaimRetention)(nil), Rows: []format.Row{
		{Honoured: "whenScaled"},
		{Honoured: "whenDeleted", Note: "by `podinit rm`; `down` and `--prune` keep claims"},
	}},
	{Name: "ClaimTemplate", Rows: []format.Row{
		{Honoured: "metadata>ObjectMeta spec>ClaimTemplateSpec"},
		{Irrelevant: "apiVersion kind status"},
	}},
	{Name: "ClaimTemplateSpec", Rows: []format.Row{
		{Honoured: "accessModes>*"},
		{
			Irrelevant: "storageClassName resources volumeAttributesClassName",
			Note:       "a claim is a directory, of any size",
		},
		{Unsupported: "volumeName selector", Note: "bind each pod's claim with a PersistentVolume's `claimRef`"},
		{Unsupported: "volumeMode", Harmless: "Filesystem", Note: "a claim is a directory"},
		{Unsupported: "dataSource dataSourceRef", Note: "a new claim starts empty"},
	}},
	{Name: "DaemonSet", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>DaemonSetSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "DaemonSetSpec", Model: (*manifest.DaemonSetSpec)(nil), Rows: []format.Row{
		{Honoured: "selector>LabelSelector template>* updateStrategy>DaemonSetUpdateStrategy minReadySeconds " +
			"revisionHistoryLimit"},
	}},
	{Name: "DaemonSetUpdateStrategy", Model: (*manifest.DaemonStrategy)(nil), Rows: []format.Row{
		{Honoured: "type rollingUpdate>RollingUpdateDaemonSet"},
	}},
	{Name: "RollingUpdateDaemonSet", Model: (*manifest.RolloutBounds)(nil), Rows: []format.Row{
		{Honoured: "maxSurge maxUnavailable"},
	}},
	{Name: "LabelSelector", Model: (*manifest.LabelSelector)(nil), Rows: []format.Row{
		{Honoured: "matchLabels>* matchExpressions>LabelSelectorRequirement"},
	}},
	{Name: "LabelSelectorRequirement", Model: (*manifest.LabelRequirement)(nil), Rows: []format.Row{
		{Honoured: "key operator values"},
	}},
	{Name: "Job", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>JobSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "JobSpec", Model: (*manifest.JobSpec)(nil), Rows: []format.Row{
		{Honoured: "template>* selector>LabelSelector parallelism completions completionMode backoffLimit " +
			"backoffLimitPerIndex maxFailedIndexes podFailurePolicy>PodFailurePolicy podReplacementPolicy " +
			"activeDeadlineSeconds suspend"},
		{Irrelevant: "manualSelector", Note: "a workload has only the pods that it started"},
		{Irrelevant: "ttlSecondsAfterFinished", Note: "the operator's file bounds the records"},
		{Irrelevant: "scheduling", Note: "nothing is scheduled"},
		{Unsupported: "successPolicy", Note: "a Job completes when every index has"},
		{Unsupported: "managedBy", Harmless: "kubernetes.io/job-controller", Note: "podinit is the controller"},
	}},
	{Name: "PodFailurePolicy", Model: (*manifest.FailurePolicy)(nil), Rows: []format.Row{
		{Honoured: "rules>PodFailurePolicyRule"},
	}},
	{Name: "PodFailurePolicyRule", Model: (*manifest.FailureRule)(nil), Rows: []format.Row{
		{Honoured: "action onExitCodes>PodFailurePolicyOnExitCodesRequirement " +
			"onPodConditions>PodFailurePolicyOnPodConditionsPattern"},
	}},
	{Name: "PodFailurePolicyOnExitCodesRequirement", Model: (*manifest.ExitCodeRule)(nil), Rows: []format.Row{
		{Honoured: "containerName operator values"},
	}},
	{Name: "PodFailurePolicyOnPodConditionsPattern", Model: (*manifest.ConditionPattern)(nil), Rows: []format.Row{
		{Honoured: "type status"},
	}},
	{Name: "CronJob", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>CronJobSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "CronJobSpec", Model: (*manifest.CronJobSpec)(nil), Rows: []format.Row{
		{Honoured: "schedule timeZone concurrencyPolicy startingDeadlineSeconds suspend " +
			"successfulJobsHistoryLimit failedJobsHistoryLimit jobTemplate>JobTemplateSpec"},
	}},
	{Name: "JobTemplateSpec", Rows: []format.Row{
		{Honoured: "spec>JobSpec"},
		{Irrelevant: "metadata", Note: "a CronJob's Jobs are not objects of their own"},
	}},
	{Name: "Service", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>ServiceSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "ServiceSpec", Rows: []format.Row{
		{Honoured: "selector>* type ports>ServicePort externalName publishNotReadyAddresses sessionAffinity " +
			"sessionAffinityConfig>SessionAffinityConfig"},
		{Honoured: "clusterIP clusterIPs>*", Note: "`None` makes it headless; podinit chooses any address itself"},
		{
			Irrelevant: "externalTrafficPolicy internalTrafficPolicy trafficDistribution " +
				"healthCheckNodePort allocateLoadBalancerNodePorts loadBalancerClass",
			Note: "there is one node",
		},
		{Irrelevant: "ipFamilies ipFamilyPolicy", Note: "a Service's address is IPv4"},
		{Unsupported: "externalIPs loadBalancerIP", Isolates: true, Note: "name the address with -p"},
		{Unsupported: "loadBalancerSourceRanges", Isolates: true, Note: "clients are not filtered"},
	}},
	{Name: "SessionAffinityConfig", Rows: []format.Row{{Honoured: "clientIP>ClientIPConfig"}}},
	{Name: "ClientIPConfig", Rows: []format.Row{{Honoured: "timeoutSeconds"}}},
	{Name: "ServicePort", Model: (*manifest.ServicePort)(nil), Rows: []format.Row{
		{Honoured: "name port targetPort nodePort protocol"},
		{Honoured: "appProtocol", Note: "`http` has podinit balance the port, and any other leaves it to the kernel"},
	}},
	{Name: "NetworkPolicy", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta"},
		{Honoured: "spec>NetworkPolicySpec", Isolates: true},
	}},
	{Name: "NetworkPolicySpec", Rows: []format.Row{
		{Honoured: "podSelector>LabelSelector policyTypes>* ingress>NetworkPolicyIngressRule " +
			"egress>NetworkPolicyEgressRule"},
	}},
	{Name: "NetworkPolicyIngressRule", Rows: []format.Row{
		{Honoured: "from>NetworkPolicyPeer ports>NetworkPolicyPort", Note: "published ports are open to their clients"},
	}},
	{Name: "NetworkPolicyEgressRule", Rows: []format.Row{{Honoured: "to>NetworkPolicyPeer ports>NetworkPolicyPort"}}},
	{Name: "NetworkPolicyPeer", Rows: []format.Row{
		{Honoured: "podSelector>LabelSelector ipBlock>IPBlock"},
		{
			Honoured: "namespaceSelector>LabelSelector",
			Note:     "a namespace has the one label `kubernetes.io/metadata.name`",
		},
	}},
	{Name: "IPBlock", Rows: []format.Row{{Honoured: "cidr except>*"}}},
	{Name: "NetworkPolicyPort", Model: (*manifest.PolicyPort)(nil), Rows: []format.Row{
		{Honoured: "protocol port endPort"},
	}},
}
