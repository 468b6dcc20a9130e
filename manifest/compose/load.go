// Package compose reads a Compose project as an application. The reference loader merges and interpolates the files,
// in a program of its own; this package holds the result to a table of verdicts, and rewrites each service as a native
// manifest whose values keep their places in the user's files. Only the full program links it.
package compose

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/internal/full"
	"podinit/manifest"
	"podinit/manifest/compose/project"
	"podinit/manifest/loader"
)

// Options say which project to load, and how.
type Options struct {
	// Manifest's Namespace, if set, is the project's name. Its Workload selects one service, with those that it needs.
	Manifest manifest.Options
	Profiles []string
	EnvFiles []string
	// ForRemoval passes over what is wrong inside a service, since only the names are wanted.
	ForRemoval bool
	// Loader, if set, stands in for the loader's program.
	Loader func(*project.Request) *project.Reply
}

// A Project is an application, with what must be settled on the host before it can be applied.
type Project struct {
	*manifest.Application
	// File is the first of its files, and Selected the service that the options name, if any.
	File, Selected string
	Builds         []Build
	Ports          []Port
	// External are the claims of the default namespace that must exist.
	External []ExternalVolume

	reply *project.Reply
}

// An ExternalVolume is one that the project uses, and does not own.
type ExternalVolume struct {
	Claim string
	At    document.Place
}

// ErrNoFile says that no source was given, and that no Compose file was found.
var ErrNoFile = errors.New("there is no compose.yaml in this folder or above it")

// Load reads the project that the sources make up. With none, it finds the files as `docker compose` does. The error
// is ErrNoFile or a Problems, unless the loader could not be run.
func Load(sources []manifest.Source, opts Options) (_ *Project, warnings manifest.Problems, err error) {
	request := &project.Request{Name: opts.Manifest.Namespace, Profiles: opts.Profiles, EnvFiles: opts.EnvFiles}
	request.Service = strings.TrimPrefix(opts.Manifest.Workload, strings.ToLower(manifest.ComposeKind)+"/")
	for _, source := range sources {
		request.Files = append(request.Files, project.File{Name: source.File, Dir: source.Dir, Text: source.Text})
	}
	var reply *project.Reply
	if opts.Loader != nil {
		reply = opts.Loader(request)
	} else if reply, err = callLoader(request); err != nil {
		return nil, nil, fmt.Errorf("run the Compose loader: %w", err)
	}
	switch {
	case reply.NoFile:
		return nil, nil, ErrNoFile
	case len(reply.Errors) > 0:
		return nil, reply.Warnings.Sorted(), withUnknownFields(reply).Sorted()
	}
	f := &document.Findings{File: reply.Model.At.File, Warnings: reply.Warnings}
	result := readProject(f, reply, opts.Manifest)
	result.File, result.Selected, result.reply = f.File, request.Service, reply
	if opts.ForRemoval {
		// What the service needs may be needed by others too.
		result.Workloads = slices.DeleteFunc(result.Workloads, func(w *manifest.Workload) bool {
			return result.Selected != "" && w.Labels[manifest.ComposeServiceLabel] != result.Selected
		})
		if result.Selected != "" {
			result.Inactive = nil
		}
		return result, nil, nil
	}
	if err := f.Err(); err != nil {
		return nil, f.Warnings.Sorted(), err
	}
	return result, f.Warnings.Sorted(), nil
}

func callLoader(request *project.Request) (*project.Reply, error) {
	input, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	cmd, err := full.Command(project.Program)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		firstLine, _, _ := strings.Cut(stderr.String(), "\n")
		return nil, fmt.Errorf("%w: %s", err, firstLine)
	}
	reply := &project.Reply{}
	return reply, json.Unmarshal(output, reply)
}

// withUnknownFields returns the loader's errors. It reports only the first field that it does not know, so that
// error gives way to all such fields, each with the likeliest fix.
func withUnknownFields(reply *project.Reply) manifest.Problems {
	isAboutUnknown := func(p manifest.Problem) bool { return strings.Contains(p.Message, "additional propert") }
	if !slices.ContainsFunc(reply.Errors, isAboutUnknown) {
		return reply.Errors
	}
	f := &document.Findings{}
	for _, written := range reply.Written {
		newFilter(f, false).apply(written.Place(), "project")
	}
	unknown := slices.DeleteFunc(f.Errors, func(p manifest.Problem) bool {
		return !strings.HasPrefix(p.Message, "unknown field")
	})
	if len(unknown) == 0 {
		return reply.Errors
	}
	return append(unknown, slices.DeleteFunc(reply.Errors, isAboutUnknown)...)
}

// FilesIn returns the Compose file of a directory and its override file, as far as it has them.
func FilesIn(dir string) (paths []string) {
	files, overrides := loader.ComposeNames()
	for _, names := range [][]string{files, overrides} {
		i := slices.IndexFunc(names, func(name string) bool {
			_, err := os.Stat(filepath.Join(dir, name))
			return err == nil
		})
		if i < 0 {
			break
		}
		paths = append(paths, filepath.Join(dir, names[i]))
	}
	return paths
}
