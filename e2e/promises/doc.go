// Package promises holds each build to the names that a release has offered:
// commands, flags, manifest fields and JSON keys.
package promises
