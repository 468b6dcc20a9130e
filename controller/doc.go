// Package controller runs workloads: Deployments, ReplicaSets, StatefulSets, DaemonSets, Jobs and Knative Services.
//
// Each workload has one event loop, which starts and stops ordinary pods as package policy/workload decides.
// It stores all that it knows in the workload's directory, so a new loop can adopt the pods of one that was
// killed. The loops of one process are a group (group.go): that of a namespace's controller (namespace*.go),
// which package parent restarts and which hands over at an upgrade (handover*.go), or that of a foreground
// run (attached.go).
//
// The package has both sides of the controller's socket:
//
//   - In a command, Run and Apply take a Request (request.go). Find and List return a Workload, which
//     reads the stored state (workload.go), asks the controller (client.go), and has the workload
//     adopted when there is none (revive.go).
//   - In the controller, the loop is in controller.go. It creates or adopts the workload (create.go,
//     adopt.go), takes changes (change.go), and runs each pod (pod*.go). What differs between the kinds
//     of workload is behind the kind interface and its traits (kinds.go).
//
// Only the full program links this package.
package controller
