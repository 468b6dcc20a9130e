// Package stage1 is a pod's PID 1: one event loop that does what policy says.
package stage1
