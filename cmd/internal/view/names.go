package view

import (
	"fmt"
	"slices"
	"strings"

	"podinit/internal/document"
)

// Names lists the first few of names.
func Names(names []string) string {
	const most = 10
	if len(names) > most {
		names = append(names[:most:most], "…")
	}
	return strings.Join(names, ", ")
}

// Unknown returns the error for a name that is not among the known. It suggests those that the user may have meant.
func Unknown(kind, name string, known []string) error {
	nearest := document.Nearest(name, known)
	near := slices.DeleteFunc(slices.Clone(known), func(candidate string) bool {
		return candidate != nearest && !strings.Contains(candidate, name)
	})
	if len(near) > 0 {
		return fmt.Errorf("there is no %s named %q; did you mean %s?", kind, name, Names(near))
	}
	return fmt.Errorf("there is no %s named %q; there is: %s", kind, name, Names(known))
}
