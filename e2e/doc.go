// Package e2e tests the real binary in real namespaces and cgroups.
package e2e
