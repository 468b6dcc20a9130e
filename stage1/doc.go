// Package stage1 is a pod's PID 1: one event loop that does what package policy says.
// Nothing in it runs on the host.
//
// It has three entry points, each in a file entry_*.go:
//
//   - RunPodInit is for a process that a launcher has started in new namespaces.
//   - InProcess runs a pod without isolation in the calling process, as a container's entrypoint does.
//   - Tini runs one command as tini does, with no pod and no loop.
//
// The loop (loop.go) turns signals and the answers of goroutines into the policy's events, and
// hands each action to a run of an app (run.go, handlers.go). An appRuntime hides whether the
// app is contained. The control*.go files serve the pod's socket, and reporter.go holds its outputs.
package stage1
