package commands

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/report"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/policy"
	"podinit/stage0"
)

func (s *Session) validateCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "validate",
		Summary:  "report every error in manifests, and start nothing",
		Operands: cmdline.Operands{Usage: "FILE... | DIR... | -", Needs: needsManifest},
		Description: `Each error reads file:line:col: field: problem. The exit code is 0 or 125.
Each file's pod is checked by itself, but a Kubernetes Pod may use the ConfigMaps
and Secrets of every file. A folder, or a file of several workloads, is checked as one
application, as apply takes it. What the operator's file forbids is an error too.
A valid manifest is followed by the variables that it takes from outside.

Examples:
  podinit validate pod.json
  podinit validate pod.yaml configmap.yaml
  podinit validate -o json pods/*.yaml`,
		Define: s.defineValidate,
	}
}

type validateRequest struct {
	ManifestRequest
	isolation string
	images    []string
}

func (s *Session) defineValidate(f *cmdline.Flags) cmdline.Action {
	var r validateRequest
	r.declare(f, stage0.Auto)
	r.declareFolders(f)
	s.declareOutput(f)
	declareIsolation(f, &r.isolation)
	declareImages(f, &r.images)
	s.declareConfig(f)
	return func(call *cmdline.Call) error {
		r.Files = call.Operands
		return s.validate(&r)
	}
}

// validation is what `validate -o json` prints.
type validation struct {
	Valid    bool              `json:"valid"`
	Errors   manifest.Problems `json:"errors"`
	Warnings manifest.Problems `json:"warnings"`
	// Variables are those that the manifests take from outside.
	Variables []manifest.NeededVariable `json:"variables,omitempty"`
}

// validate checks every manifest that can be read, and prints all that is wrong with them and the others.
func (s *Session) validate(r *validateRequest) error {
	opts, err := s.validationOptions(r)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(r.Files, IsFolder) {
		return s.validateApplication(&r.ManifestRequest, opts)
	}
	var sources []manifest.Source
	unread := manifest.Problems{}
	for _, name := range r.Files {
		if source, err := s.readSource(name); err != nil {
			unread = append(unread, manifest.Problem{File: name, Message: err.Error()})
		} else {
			sources = append(sources, source)
		}
	}
	if len(unread) == 0 && opts.Workload == "" && loader.IsValidatedWhole(sources) {
		return s.validateApplication(&r.ManifestRequest, opts)
	}
	reports, err := loader.Validate(sources, opts, s.program.Readers)
	if err != nil {
		return err
	}
	all := validation{Errors: unread, Warnings: manifest.Problems{}}
	for _, one := range reports {
		all.Errors = append(all.Errors, one.Errors...)
		all.Warnings = append(all.Warnings, one.Warnings...)
		all.Variables = append(all.Variables, one.Variables...)
	}
	all.Valid = len(all.Errors) == 0
	if s.WantsJSON() {
		err = s.WriteJSON(all)
	} else {
		s.printValidation(unread, sources, reports)
	}
	if err == nil && !all.Valid {
		return ExitCode(policy.CodeInternal)
	}
	return err
}

func (s *Session) validationOptions(r *validateRequest) (manifest.Options, error) {
	opts, optionsErr := s.ManifestOptions(&r.ManifestRequest)
	operator, operatorErr := s.Operator()
	var imagesErr error
	if r.isolation == stage0.IsolationNone {
		opts.Environment = os.LookupEnv
		opts.Unisolated, imagesErr = stage0.Unisolated(r.images)
	} else {
		opts.Admit = operator.Admit
	}
	return opts, errors.Join(imagesErr, optionsErr, operatorErr)
}

func (s *Session) printValidation(unread manifest.Problems, sources []manifest.Source, reports []loader.Report) {
	for _, problem := range unread {
		s.Report.Log(report.Error, problem.Message)
	}
	for i, one := range reports {
		for _, warning := range one.Warnings {
			s.WarnOf(warning)
		}
		if len(one.Errors) > 0 {
			s.Report.Print(report.Error, one.Errors.Error())
		} else {
			_, _ = fmt.Fprint(s.Stdout, sources[i].File+": valid\n"+describeVariables(one.Variables))
		}
	}
}
