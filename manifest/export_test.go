package manifest

// FindCycles lets the tests of the loader hold a start order to having none.
func FindCycles(edges [][]int) [][]int { return findCycles(edges) }
