package stage1

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/envfile"
	"podinit/manifest"
	"podinit/policy"
)

// settings returns the app with the variables that this run has read from its files.
func (r *run) settings() *manifest.App { return cmp.Or(r.withFiles.Load(), r.spec) }

// readEnvFiles returns the app with the variables that its files hold now. With mayLack, which is for a
// hook that may be about to write them, a file that cannot be read is passed over.
func (a *app) readEnvFiles(mayLack bool) (*manifest.App, error) {
	spec := a.spec
	var variables []envfile.Variable
	for _, file := range spec.EnvFile {
		text, err := a.runtime.ReadEnvFile(file.Path)
		if err != nil {
			err = fmt.Errorf("%s: %w", file.Path, err)
		} else {
			variables, err = spec.ParseEnvFile(file.Path, text, variables, a.runtime.Inherited)
		}
		if err != nil && !mayLack && (file.IsRequired() || !errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("envFile %w", err)
		}
	}
	return spec.WithVariables(variables, true), nil
}

// loadVariables reads the app's files, if it has any, for the processes that the run starts from now on.
func (r *run) loadVariables(mayLack bool) error {
	if len(r.spec.EnvFile) == 0 {
		return nil
	}
	spec, err := r.readEnvFiles(mayLack)
	r.withFiles.Store(spec)
	return err
}

// addVariables gives the run's later processes more variables, which replace any of the same name.
func (r *run) addVariables(variables ...envfile.Variable) {
	spec := *r.settings()
	spec.Env = slices.DeleteFunc(slices.Clone(spec.Env), func(own manifest.EnvVar) bool {
		return slices.ContainsFunc(variables, func(v envfile.Variable) bool { return v.Name == own.Name })
	})
	r.withFiles.Store(spec.WithVariables(variables, false))
}

// environment adds the run's own variables to those of a command, which win. The runtime has the app's.
func (r *run) environment(env []string) []string {
	spec := r.withFiles.Load()
	if spec == nil {
		return env
	}
	names, values := spec.Variables()
	all := slices.Clone(env)
	for _, name := range names {
		if !slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }) {
			all = append(all, name+"="+values[name])
		}
	}
	return all
}

// tellExit has the postStop hook find how the run has ended, in variables or in headers.
func (r *run) tellExit(exit policy.Exit) {
	signal := ""
	if exit.Signal != 0 {
		signal = string(manifest.SignalOf(exit.Signal))
	}
	r.addVariables(
		envfile.Variable{Name: manifest.ExitCodeVariable, Value: strconv.Itoa(exit.Code)},
		envfile.Variable{Name: manifest.ExitReasonVariable, Value: exit.Reason},
		envfile.Variable{Name: manifest.ExitSignalVariable, Value: signal},
	)
	r.exitHeaders = []manifest.HTTPHeader{
		{Name: "Podinit-Exit-Code", Value: manifest.Literal(strconv.Itoa(exit.Code))},
		{Name: "Podinit-Exit-Reason", Value: manifest.Literal(exit.Reason)},
	}
}
