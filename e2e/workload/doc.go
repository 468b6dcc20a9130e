// Package workload tests Deployments, ReplicaSets, StatefulSets, DaemonSets and Jobs on real pods.
package workload
