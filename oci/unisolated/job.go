package unisolated

import (
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/task"
	"podinit/reaper"
)

// StartJob starts a command in podinit's place, with own set over its
// environment. Of two with one name, the first counts.
func StartJob(children *reaper.Reaper, argv, own []string) (*reaper.Process, error) {
	env := os.Environ()
	for _, variable := range slices.Backward(own) {
		name, _, _ := strings.Cut(variable, "=")
		env = slices.DeleteFunc(env, func(other string) bool { return strings.HasPrefix(other, name+"=") })
		env = append(env, variable)
	}
	paths := task.Candidates(argv[0], env)
	if argv[0] == "" {
		paths = nil
	}
	job, err := children.StartJob(paths, argv, env)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return nil, explainExec(argv[0], env, "", errno)
	}
	return job, err
}

// startJob starts the app's command as a job, in a tree that has no keeper.
func (a *App) startJob(argv []string) (*reaper.Process, error) {
	p := a.pod
	job, err := StartJob(p.children, argv, slices.Concat(a.spec.Environ(), a.env))
	if err != nil {
		return nil, err
	}
	t := &tree{
		app:        a,
		command:    job.Pid(),
		startTime:  startTimeOf(job.Pid()),
		keeperless: true,
		keeperGone: make(chan struct{}),
	}
	close(t.keeperGone)
	p.locked(func() { p.trees[t] = true })
	return job, nil
}
