package fullcommands

import (
	"errors"

	"podinit/application"
	"podinit/cmd/internal/commands"
	"podinit/manifest"
	"podinit/manifest/compose"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
)

// loaded is what a command's operands hold.
type loaded struct {
	applications []*manifest.Application
	scope        application.Scope
	warnings     manifest.Problems
	// files names the sources, and isPiped says that one of them is no regular file.
	files   []string
	isPiped bool
	// project is set if the one application is Compose's.
	project *compose.Project
}

// errNoOperand means that a command has no operand, and has found no Compose file.
var errNoOperand = errors.New("there is no Compose file here or in a folder above; name a file or a folder")

// A loadRequest says how to read a command's operands.
type loadRequest struct {
	*commands.ManifestRequest
	options manifest.Options
	// usesApplied lets the files use the objects of earlier applies, but with prunes not those that they made.
	usesApplied, prunes bool
	forRemoval          bool
}

// load reads the applications that a command's operands hold. If the error is a manifest.Problems, the result has
// what could be read.
func load(s *commands.Session, r *loadRequest) (*loaded, error) {
	if l, err := loadCompose(s, r); l != nil || err != nil {
		return l, err
	}
	manifests, err := s.ReadManifests(r.ManifestRequest)
	if err != nil {
		return nil, err
	}
	l := &loaded{
		isPiped: len(manifests.Paths) < len(manifests.Sources),
		scope: application.Scope{
			Files:     manifests.Paths,
			Folders:   manifests.Folders,
			Recursive: r.Recursive,
			Namespace: s.Namespace,
			Name:      r.options.Name,
		},
	}
	for _, source := range manifests.Sources {
		l.files = append(l.files, source.File)
	}
	opts := extras.ApplicationOptions(r.options)
	opts.ForRemoval = r.forRemoval
	if r.usesApplied {
		var pruning *application.Scope
		if r.prunes {
			pruning = &l.scope
		}
		opts.Applied = func(namespace string) []manifest.Object {
			return application.AppliedObjects(s.Root().Path, namespace, pruning)
		}
	}
	l.applications, l.warnings, err = loader.LoadApplications(manifests.Sources, opts)
	return l, err
}

// warn prints the warnings of the files.
func (l *loaded) warn(s *commands.Session) {
	if l == nil {
		return
	}
	for _, warning := range l.warnings {
		s.WarnOf(warning)
	}
}
