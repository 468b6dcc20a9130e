// Package change tests `apply` and `reload` of a pod that is running.
package change
