package workloads

import "podinit/manifest/internal/format"

// KnativeFields adds a Knative Service to kubernetes.Fields. docs/reference/knative-contract.md is made from it.
func KnativeFields() format.Table { return knativeTable }

var knativeTable = format.Table{
	{Name: "Service", Rows: []format.Row{
		{Honoured: "apiVersion kind metadata>ObjectMeta spec>ServiceSpec"},
		{Irrelevant: "status"},
	}},
	{Name: "ServiceSpec", Rows: []format.Row{
		{Honoured: "template>*"},
		{Honoured: "traffic>TrafficTarget", Note: "only all of it to the latest revision"},
	}},
	{Name: "TrafficTarget", Rows: []format.Row{
		{Honoured: "latestRevision percent", Note: "`true` and 100"},
		{Irrelevant: "url"},
		{
			Unsupported: "revisionName configurationName",
			Note: "all requests go to the latest revision that became ready; " +
				"`podinit rollout undo` goes back",
		},
		{Unsupported: "tag", Note: "a Service has one address"},
	}},
}

// ScalingFields gives the template's annotations their verdict, under Knative's present names.
func ScalingFields() format.Section { return scalingSection }

var scalingSection = format.Section{
	Name: "Template annotations",
	Rows: []format.Row{
		{Honoured: "autoscaling.knative.dev/min-scale autoscaling.knative.dev/max-scale " +
			"autoscaling.knative.dev/initial-scale autoscaling.knative.dev/target " +
			"autoscaling.knative.dev/target-utilization-percentage autoscaling.knative.dev/window " +
			"autoscaling.knative.dev/scale-down-delay " +
			"autoscaling.knative.dev/scale-to-zero-pod-retention-period"},
		{Honoured: "serving.knative.dev/progress-deadline podinit/freeze-after podinit/queue-depth"},
		{
			Irrelevant: "autoscaling.knative.dev/panic-window-percentage " +
				"autoscaling.knative.dev/panic-threshold-percentage " +
				"autoscaling.knative.dev/target-burst-capacity " +
				"autoscaling.knative.dev/metric-aggregation-algorithm",
			Note: "the proxy sees each request, and scales at once",
		},
		{
			Unsupported: "autoscaling.knative.dev/metric",
			Harmless:    "concurrency",
			Note:        "instances follow the requests in flight",
		},
		{
			Unsupported: "autoscaling.knative.dev/class",
			Harmless:    "kpa.autoscaling.knative.dev",
			Note:        "instances follow the requests in flight",
		},
		{
			Unsupported: "autoscaling.knative.dev/activation-scale",
			Harmless:    "1",
			Note:        "the first request starts one instance",
		},
	},
}
