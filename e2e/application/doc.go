// Package application tests whole applications: apply, run, up and down on folders of many objects.
package application
