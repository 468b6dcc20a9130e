// Package order sorts slices of structs for the core. slices.SortFunc is compiled anew for each
// struct, which adds up to 40 KB to the program each time.
package order

import "sort"

// By sorts list as slices.SortStableFunc does.
func By[T any](list []T, compare func(a, b T) int) {
	sort.SliceStable(list, func(i, j int) bool { return compare(list[i], list[j]) < 0 })
}
