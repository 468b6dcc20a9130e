package oci

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/oci/internal/seccomp"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
)

// A profile is a seccomp profile for one set of capabilities, and its filter.
type profile struct {
	rules  *specs.LinuxSeccomp
	filter *filter
}

type filter = seccomp.Filter

// loadProfile reads text in Docker's format; without text it gives Docker's
// default. Which rules apply depends on the capabilities.
func loadProfile(text string, granted task.Capabilities) (p profile, err error) {
	spec := &specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{Bounding: granted.Names()}}}
	if text == "" {
		p.rules, err = docker.GetDefaultProfile(spec)
	} else if p.rules, err = docker.LoadProfile(text, spec); err == nil && p.rules == nil {
		err = errors.New("it has no defaultAction; to run without a filter, use `type: Unconfined`")
	}
	if err != nil {
		return p, err
	}
	// A name that the compiler does not know is skipped, so a stray space would lose its rule in silence.
	for _, rule := range p.rules.Syscalls {
		for i, name := range rule.Names {
			rule.Names[i] = strings.TrimSpace(name)
		}
	}
	p.filter, err = seccomp.Compile(p.rules)
	if errors.Is(err, seccomp.ErrNeedsLibcontainer) {
		err = errors.New("SCMP_ACT_NOTIFY and listenerPath are not supported in a pod")
	}
	return p, err
}

// profileOf returns the seccomp profile that is in force for an app.
func profileOf(pod *manifest.Pod, app *manifest.App) *manifest.SeccompProfile {
	if app.SecurityContext.Privileged && pod.Rules().KubeletPrivileges {
		return &manifest.SeccompProfile{Type: manifest.Unconfined}
	}
	return app.SecurityContext.SeccompProfile
}

const maxProfileBytes = 1 << 20

// readProfiles checks the manifest's profiles, and returns those that are files.
func (c *Confinement) readProfiles(pod *manifest.Pod) (map[string]string, error) {
	texts := map[string]string{}
	for _, app := range pod.Apps {
		choice := profileOf(pod, app)
		granted := grantedCapabilities(&app.SecurityContext, task.HeldCapabilities())
		if choice.Type == manifest.Inline {
			if _, err := loadProfile(choice.Profile, granted); err != nil {
				return nil, fmt.Errorf("app %q: seccomp profile: %w", app.Name, err)
			}
		}
		name := c.profileFile(choice)
		if name == "" || texts[name] != "" {
			continue
		}
		text, err := readProfile(name)
		if err == nil {
			_, err = loadProfile(text, granted)
		}
		if err != nil {
			return nil, fmt.Errorf("app %q: seccomp profile %s: %w", app.Name, name, err)
		}
		texts[name] = text
	}
	return texts, nil
}

func (c *Confinement) profileFile(choice *manifest.SeccompProfile) string {
	if choice.Type == manifest.RuntimeDefault {
		return c.SeccompProfile
	}
	return choice.LocalhostProfile
}

func readProfile(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxProfileBytes+1))
	if err != nil {
		return "", err
	}
	if len(text) == 0 || len(text) > maxProfileBytes {
		return "", errors.New("it is empty, or larger than 1 MiB")
	}
	text, err = document.JSONText(text)
	return string(text), err
}

// defaultFilters keeps what a launcher has compiled of Docker's default profile.
type defaultFilters struct {
	mu   sync.Mutex
	kept map[task.Capabilities]*filter
}

// maxDefaultFilters bounds those that are kept, and those sent to a PID 1, which compiles the rest.
const maxDefaultFilters = 8

// compile returns the default filter for each set of capabilities that the pod's apps have. It keeps them
// for the next pod.
func (d *defaultFilters) compile(pod *manifest.Pod, c *Confinement) map[task.Capabilities]*filter {
	d.mu.Lock()
	defer d.mu.Unlock()
	needed, held := map[task.Capabilities]*filter{}, task.HeldCapabilities()
	for _, app := range pod.Apps {
		hasDefault := profileOf(pod, app).Type == manifest.RuntimeDefault && c.SeccompProfile == ""
		if !hasDefault || len(needed) == maxDefaultFilters {
			continue
		}
		granted := grantedCapabilities(&app.SecurityContext, held)
		needed[granted] = cmp.Or(needed[granted], d.kept[granted])
		if needed[granted] == nil {
			// PID 1 reports a failure, when it tries again.
			compiled, _ := loadProfile("", granted)
			needed[granted] = compiled.filter
		}
	}
	d.kept = needed
	return needed
}

// compileProfiles returns a way to get each app's profile. Apps that are alike
// share one, and the work starts now, beside the rest of the pod's set-up.
func compileProfiles(pod *manifest.Pod, host *Host) []func() (profile, error) {
	type key struct {
		text    string
		granted task.Capabilities
	}
	shared := map[key]func() (profile, error){}
	held := task.HeldCapabilities()
	loaders := make([]func() (profile, error), len(pod.Apps))
	for i, app := range pod.Apps {
		choice := profileOf(pod, app)
		if choice.Type == manifest.Unconfined {
			loaders[i] = func() (profile, error) { return profile{}, nil }
			continue
		}
		k := key{
			cmp.Or(choice.Profile, host.Profiles[host.Confinement.profileFile(choice)]),
			grantedCapabilities(&app.SecurityContext, held),
		}
		if compiled := host.DefaultFilters[k.granted]; k.text == "" && compiled != nil && host.Engine == Fast {
			shared[k] = func() (profile, error) { return profile{filter: compiled}, nil }
		} else if shared[k] == nil {
			shared[k] = thread.InBackground(func() (profile, error) { return loadProfile(k.text, k.granted) })
		}
		loaders[i] = shared[k]
	}
	return loaders
}
