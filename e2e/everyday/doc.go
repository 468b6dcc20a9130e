// Package everyday tests namespaces, and the commands that look into pods, claims and images, with the real binary.
package everyday
