package commands

import (
	"errors"
	"fmt"
	"slices"

	"podinit/manifest"
	"podinit/policy"
)

// validateApplication checks files together, as `apply` takes them.
func (s *Session) validateApplication(r *ManifestRequest, opts manifest.Options) error {
	if err := s.requireFull(applicationNeed); err != nil {
		return err
	}
	files, warnings, err := s.program.Commands.ValidateApplication(s, r, opts)
	problems, hasPlace := errors.AsType[manifest.Problems](err)
	if err != nil && !hasPlace {
		problems = manifest.Problems{{Message: err.Error()}}
	}
	if s.WantsJSON() {
		all := validation{
			Valid:    err == nil,
			Errors:   append(manifest.Problems{}, problems...),
			Warnings: append(manifest.Problems{}, warnings...),
		}
		if writeErr := s.WriteJSON(all); writeErr != nil || all.Valid {
			return writeErr
		}
		return ExitCode(policy.CodeInternal)
	}
	for _, warning := range warnings {
		s.WarnOf(warning)
	}
	for _, file := range files {
		if !slices.ContainsFunc(problems, func(p manifest.Problem) bool { return p.File == file }) {
			_, _ = fmt.Fprintln(s.Stdout, file+": valid")
		}
	}
	return err
}
