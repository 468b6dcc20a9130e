package manifest

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/internal/envfile"
)

// MountOf finds the innermost of the app's volume mounts that holds a path, and the path from there. The index is -1
// if none does. An `envFile` is then a file of the host.
func (a *App) MountOf(name string) (index int, inside string) {
	index = -1
	for i, mount := range a.VolumeMounts {
		rest, found := strings.CutPrefix(name+"/", strings.TrimSuffix(path.Clean(mount.MountPath), "/")+"/")
		if found && (index < 0 || len(rest) < len(inside)) {
			index, inside = i, rest
		}
	}
	return index, strings.TrimSuffix(inside, "/")
}

// ReadsHostFiles reports whether any `envFile` of the app lies outside its volumes.
func (a *App) ReadsHostFiles() bool {
	return slices.ContainsFunc(a.EnvFile, func(file EnvFile) bool {
		mount, _ := a.MountOf(file.Path)
		return mount < 0
	})
}

// WithVariables returns a copy of the app that also has these variables, which are secret if they are from a file.
// They replace a `default` of its own, but not a value.
func (a *App) WithVariables(variables []envfile.Variable, secret bool) *App {
	twin := *a
	twin.Env = nil
	given := make(map[string]bool, len(variables))
	for _, v := range variables {
		twin.Env = append(twin.Env, EnvVar{Name: v.Name, Value: Literal(Verbatim(v.Value)), Secret: secret})
		given[v.Name] = true
	}
	for _, v := range a.Env {
		if v.Default == nil || !given[v.Name] {
			twin.Env = append(twin.Env, v)
		}
	}
	return &twin
}

// ParseEnvFile adds the variables of a file to those of the app's earlier files.
// The file's references see the app's variables, and then those that outside finds.
func (a *App) ParseEnvFile(
	name string, text []byte, earlier []envfile.Variable, outside envfile.Lookup,
) ([]envfile.Variable, error) {
	_, values := a.WithVariables(earlier, true).Variables()
	variables, err := envfile.Parse(name, text, func(name string) (string, bool) {
		if value, set := values[name]; set || outside == nil {
			return value, set
		}
		return outside(name)
	})
	return append(earlier, variables...), err
}

// checkEnvFiles reads the app's files of the host, unless something that starts ahead of it may yet write them.
func (v *validator) checkEnvFiles(a *App, opts *Options) {
	if len(a.EnvFile) == 0 || len(a.After) > 0 || a.Lifecycle.PreStart != nil || a.Dormant || a.Schedule != "" ||
		slices.ContainsFunc(v.pod.Apps, func(other *App) bool { return other.Role != Main && other != a }) {
		return
	}
	report, outside := v.Errorf, opts.Environment
	if opts.Validating {
		// The file may come with the container, as may the variables that it requires.
		report = v.Warnf
		outside = func(string) (string, bool) { return "set", true }
	}
	var variables []envfile.Variable
	for _, f := range a.EnvFile {
		if mount, _ := a.MountOf(f.Path); mount >= 0 || f.Path == "" || v.Silenced(f.at) {
			return
		}
		text, err := envfile.ReadFile(f.Path)
		if err == nil {
			variables, err = a.ParseEnvFile(f.Path, text, variables, outside)
		}
		switch problems, malformed := errors.AsType[Problems](err); {
		case err == nil:
		case malformed:
			v.Add(&document.Findings{Errors: problems})
		case !errors.Is(err, fs.ErrNotExist):
			v.Errorf(f.at, "%q: %v", f.Path, err)
		case f.IsRequired():
			report(f.at, "%q does not exist; if it need not, write {path: %q, required: false}", f.Path, f.at.Text())
		}
	}
}
