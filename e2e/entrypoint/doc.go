// Package entrypoint tests the fields with which a manifest replaces an image's wrapper script, with isolation and
// without, and the example image that uses them.
package entrypoint
