package plain

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/oci/unisolated"
	"podinit/reaper"
)

// StartJob starts a command in podinit's place, with own set over its
// environment. Of two with one name, the first counts.
func StartJob(children *reaper.Reaper, argv, own []string) (*reaper.Process, error) {
	env := os.Environ()
	for _, variable := range slices.Backward(own) {
		name, _, _ := strings.Cut(variable, "=")
		env = append(
			slices.DeleteFunc(env, func(other string) bool { return strings.HasPrefix(other, name+"=") }),
			variable,
		)
	}
	paths := unisolated.Candidates(argv[0], env)
	if argv[0] == "" {
		paths = nil
	}
	job, err := children.StartJob(paths, argv, env)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return nil, unisolated.ExplainExec(argv[0], env, "", errno)
	}
	return job, err
}
