package commands

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/envfile"
	"podinit/internal/printable"
	"podinit/manifest"
)

// declareVariables declares the flags that give a manifest its variables and profiles.
func (r *ManifestRequest) declareVariables(f *cmdline.Flags) {
	opts := &r.Options
	f.Repeated("env e", "set `KEY=VALUE` in every app; a bare KEY passes on podinit's own", func(pair string) error {
		name, value, hasValue := strings.Cut(pair, "=")
		if name == "" {
			return fmt.Errorf("%q is not KEY=VALUE", pair)
		}
		set := true
		if !hasValue {
			value, set = os.LookupEnv(name)
		}
		if set {
			opts.Env = append(opts.Env, manifest.EnvVar{Name: name, Value: manifest.Literal(value), Secret: !hasValue})
		}
		return nil
	})
	f.Strings(&r.EnvFiles, "env-file", "set the variables of `FILE` in every app, unless -e does")
	f.Repeated("profile", "start the apps that have the profile `NAME`, or with '*' any", func(text string) error {
		opts.Profiles = append(opts.Profiles, manifest.SplitProfiles(text)...)
		return nil
	}).Default = "$" + manifest.ProfilesVariable
}

// completeVariables adds to a request's options what its files and podinit's environment give.
func (s *Session) completeVariables(r *ManifestRequest, opts *manifest.Options) error {
	var fromFiles manifest.Env
	values := map[string]string{}
	lookup := func(name string) (string, bool) {
		if value, set := os.LookupEnv(name); set {
			return value, true
		}
		value, set := values[name]
		return value, set
	}
	for _, name := range r.EnvFiles {
		text, err := s.readEnvFile(name)
		if err != nil {
			return fmt.Errorf("--env-file %s: %w", name, err)
		}
		variables, err := envfile.Parse(name, text, lookup)
		if err != nil {
			return err
		}
		for _, v := range variables {
			fromFiles = append(fromFiles, manifest.EnvVar{Name: v.Name, Value: manifest.Literal(v.Value), Secret: true})
			values[v.Name] = v.Value
		}
	}
	opts.Env = slices.Concat(fromFiles, opts.Env)
	if opts.Profiles == nil {
		opts.Profiles = manifest.SplitProfiles(os.Getenv(manifest.ProfilesVariable))
	}
	if len(opts.Profiles) == 0 {
		opts.Profiles = nil
	}
	return nil
}

// readEnvFile keeps what it reads from a pipe, as for a manifest.
func (s *Session) readEnvFile(name string) ([]byte, error) {
	info, err := os.Stat(name)
	if _, isRead := s.carried.Manifests[name]; isRead || err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		source, err := s.readSource(name)
		return source.Text, err
	}
	return envfile.ReadFile(name)
}

// describeVariables lists the variables that a manifest takes from outside, a line for each.
func describeVariables(variables []manifest.NeededVariable) string {
	var text strings.Builder
	for _, v := range variables {
		apps := strings.Join(v.Apps, ", ")
		if v.Default == nil {
			fmt.Fprintf(&text, "  needs %s, for %s\n", printable.Field(v.Name), apps)
		} else {
			fmt.Fprintf(&text, "  takes %s, or else %q, for %s\n", printable.Field(v.Name), *v.Default, apps)
		}
	}
	return text.String()
}
