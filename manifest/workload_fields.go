package manifest

// workloadFields is kubernetesFields for Deployments, ReplicaSets, Jobs and their
// Services. docs/reference/workload-fields.md is made from it.
func workloadFields() []fieldSection {
	object := func(kind string) fieldSection {
		return section(kind, honour("apiVersion kind metadata>ObjectMeta spec>"+kind+"Spec", ""), skip("status", ""))
	}
	return []fieldSection{
		object("Deployment"),
		sectionOf[DeploymentSpec](
			"DeploymentSpec",
			honour(
				"replicas selector>LabelSelector template>* strategy>DeploymentStrategy minReadySeconds revisionHistoryLimit paused progressDeadlineSeconds",
				"",
			),
		),
		sectionOf[RolloutStrategy]("DeploymentStrategy", honour("type rollingUpdate>RollingUpdateDeployment", "")),
		sectionOf[RolloutBounds]("RollingUpdateDeployment", honour("maxSurge maxUnavailable", "")),
		object("ReplicaSet"),
		sectionOf[DeploymentSpec](
			"ReplicaSetSpec",
			honour("replicas selector>LabelSelector template>* minReadySeconds", ""),
		).
			without("strategy revisionHistoryLimit paused progressDeadlineSeconds"),
		sectionOf[LabelSelector](
			"LabelSelector",
			honour("matchLabels>* matchExpressions>LabelSelectorRequirement", ""),
		),
		sectionOf[LabelRequirement]("LabelSelectorRequirement", honour("key operator values", "")),
		object("Job"),
		sectionOf[JobSpec](
			"JobSpec",
			honour(
				"template>* selector>LabelSelector parallelism completions completionMode backoffLimit backoffLimitPerIndex maxFailedIndexes "+
					"podFailurePolicy>PodFailurePolicy podReplacementPolicy activeDeadlineSeconds suspend",
				"",
			),
			skip("manualSelector", "a workload has only the pods that it started"),
			skip("ttlSecondsAfterFinished", "the operator's file bounds the records"),
			skip("scheduling", "nothing is scheduled"),
			lack("successPolicy", "a Job completes when every index has"),
			lack("managedBy", "podinit is the controller").unless("kubernetes.io/job-controller"),
		),
		sectionOf[FailurePolicy]("PodFailurePolicy", honour("rules>PodFailurePolicyRule", "")),
		sectionOf[FailureRule](
			"PodFailurePolicyRule",
			honour(
				"action onExitCodes>PodFailurePolicyOnExitCodesRequirement onPodConditions>PodFailurePolicyOnPodConditionsPattern",
				"",
			),
		),
		sectionOf[ExitCodeRule]("PodFailurePolicyOnExitCodesRequirement", honour("containerName operator values", "")),
		sectionOf[ConditionPattern]("PodFailurePolicyOnPodConditionsPattern", honour("type status", "")),
		object("Service"),
		section(
			"ServiceSpec",
			honour("selector>* type ports>ServicePort", ""),
			honour("clusterIP", "`None` publishes nothing; an address is not used"),
			skip(
				"clusterIPs externalName externalTrafficPolicy internalTrafficPolicy trafficDistribution healthCheckNodePort ipFamilies ipFamilyPolicy "+
					"allocateLoadBalancerNodePorts loadBalancerClass sessionAffinityConfig",
				"there is one node, and no cluster DNS",
			),
			lack("externalIPs loadBalancerIP", "name the address with -p").isolating(),
			lack("loadBalancerSourceRanges", "clients are not filtered").isolating(),
			lack("sessionAffinity", "connections take turns").unless("None"),
			lack("publishNotReadyAddresses", "only ready pods get connections"),
		),
		sectionOf[servicePort](
			"ServicePort",
			honour("port targetPort nodePort protocol", ""),
			skip("name appProtocol", ""),
		),
	}
}
