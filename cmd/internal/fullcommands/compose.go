package fullcommands

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"podinit/application"
	"podinit/cmd/internal/commands"
	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/compose"
	"podinit/manifest/loader"
	"podinit/oci"
)

// composeSources returns the files of the Compose project that the operands name, and whether they name one. With no
// operand there are none, since the Compose loader looks for them.
func composeSources(s *commands.Session, operands []string) (sources []manifest.Source, isCompose bool, err error) {
	var names []string
	for _, operand := range operands {
		if !commands.IsFolder(operand) {
			names = append(names, operand)
		} else if files := compose.FilesIn(operand); files != nil {
			names = append(names, files...)
		} else if len(names) == 0 {
			return nil, false, nil
		} else {
			// The first operand tells, and if that is Compose's, the folder is refused below.
			names = append(names, operand)
		}
	}
	if len(names) == 0 {
		return nil, true, nil
	}
	// The reader of the other formats reports a file that cannot be read, with all else that is wrong.
	if first, _ := s.ReadSources(names[:1]); first == nil || !loader.IsCompose(first[0]) {
		return nil, false, nil
	}
	sources, err = s.ReadSources(names)
	return sources, true, err
}

// loadCompose is load for a Compose project. It returns nil and no error if the operands name none.
func loadCompose(s *commands.Session, r *loadRequest) (*loaded, error) {
	sources, isCompose, err := composeSources(s, r.Files)
	if !isCompose || err != nil {
		return nil, err
	}
	opts := compose.Options{Manifest: r.options}
	opts.Profiles, opts.EnvFiles, opts.ForRemoval = r.options.Profiles, r.EnvFiles, r.forRemoval
	// To Compose, --env-file gives the variables of the files, and not those of the containers.
	opts.Manifest.Env, opts.Manifest.Profiles = r.Options.Env, nil
	project, warnings, err := compose.Load(sources, opts)
	if errors.Is(err, compose.ErrNoFile) {
		return nil, errNoOperand
	}
	l := &loaded{warnings: warnings, project: project}
	for _, source := range sources {
		l.files = append(l.files, source.File)
	}
	if err != nil {
		return l, err
	}
	if l.files == nil {
		l.files = []string{project.File}
	}
	if r.forRemoval {
		project.Claims = append(project.Claims, anonymousClaims(s.Root().Path, project)...)
	}
	l.applications, l.scope = []*manifest.Application{project.Application}, application.Scope{Project: project.Project}
	return l, nil
}

// anonymousClaims lists the anonymous volumes that the project's services have, or had before a `down`.
func anonymousClaims(root string, project *compose.Project) (claims []string) {
	entries, _ := os.ReadDir(oci.ClaimsDir(root) + "/" + project.Namespace)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), manifest.AnonymousClaimPrefix) {
			claims = append(claims, entry.Name())
		}
	}
	return claims
}

// settleProject does for a Compose project what depends on the host: it looks for the external volumes, chooses the
// ports that are left open, and builds the images.
func settleProject(s *commands.Session, r *commands.ApplyRequest, project *compose.Project) error {
	f, root := &document.Findings{}, s.Root().Path
	for _, volume := range project.External {
		if _, err := os.Stat(oci.ClaimsDir(root) + "/" + manifest.DefaultNamespace + "/" + volume.Claim); err != nil {
			f.Errorf(volume.At, "is external, but the namespace %s has no claim %s; `podinit volume import` makes one",
				manifest.DefaultNamespace, volume.Claim)
		}
	}
	application.ChoosePorts(f, root, project)
	if err := f.Err(); err != nil || r.HasBuilt {
		return err
	}
	return buildImages(s, r, project)
}

// onlyBuild builds the images of a Compose project, if the request names one. What is wrong with the files is left
// for the rest of the command to report.
func onlyBuild(s *commands.Session, r *commands.ApplyRequest) error {
	opts, _ := s.ManifestOptions(&r.Manifest)
	l, _ := loadCompose(s, &loadRequest{ManifestRequest: &r.Manifest, options: opts})
	if l == nil || l.project == nil {
		return nil
	}
	return buildImages(s, r, l.project)
}

// composePod returns a sample pod of the one service that a request names, or nil if it names no Compose project.
func composePod(s *commands.Session, r *commands.ManifestRequest) (*manifest.Pod, error) {
	opts, err := s.ManifestOptions(r)
	if err != nil {
		return nil, err
	}
	l, err := loadCompose(s, &loadRequest{ManifestRequest: r, options: opts})
	l.warn(s)
	if l == nil || err != nil {
		return nil, err
	}
	all := l.project.Workloads
	var names []string
	for _, w := range all {
		names = append(names, w.Labels[manifest.ComposeServiceLabel])
	}
	if i := slices.Index(names, l.project.Selected); i >= 0 {
		return all[i].Sample(), nil
	} else if len(all) == 1 {
		return all[0].Sample(), nil
	}
	return nil, fmt.Errorf("each service is a pod of its own; choose one of %s with --workload", strings.Join(names, ", "))
}
