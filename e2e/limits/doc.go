// Package limits holds the real binary to docs/reference/limits.md: what passes a limit is
// refused clearly, and neither that nor the largest good input takes much time or memory.
package limits
