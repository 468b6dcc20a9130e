// Package handover tests the line between the core and the full program: what the
// core does alone, what it says that it lacks, and that a hand-over loses and repeats nothing.
package handover
