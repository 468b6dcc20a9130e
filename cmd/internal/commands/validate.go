package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/workloads"
	"podinit/policy"
)

func validateCommand() *cli.Command {
	return &cli.Command{
		Name:      "validate",
		Usage:     "report every error in manifests, and start nothing",
		ArgsUsage: "FILE... | BUNDLE... | -",
		Description: `Each error reads file:line:col: field: problem. The exit code is 0 or 125.
Each file's pod is checked by itself, but a Kubernetes Pod may use the ConfigMaps
and Secrets of every file. What the operator's file forbids is an error too.

Examples:
  podinit validate pod.json
  podinit validate pod.yaml configmap.yaml
  podinit validate -o json pods/*.yaml`,
		Flags:  append(manifestFlags(), outputFlag(), isolationFlag(), imageFlags()[0], configFlag()),
		Action: validate,
	}
}

type validation struct {
	Valid    bool              `json:"valid"`
	Errors   manifest.Problems `json:"errors"`
	Warnings manifest.Problems `json:"warnings"`
}

func validate(c *cli.Context) error {
	asJSON, formatErr := wantsJSON(c)
	opts, err := manifestOptions(c)
	var isolationErr error
	opts.Unisolated, isolationErr = unisolated(c)
	config, configErr := loadConfig(c)
	if err = errors.Join(formatErr, isolationErr, err, configErr); err != nil {
		return err
	}
	if opts.Unisolated == nil {
		opts.Admit = config.Admit
	}
	if c.NArg() == 0 {
		return errors.New("validate needs a manifest, or - for stdin")
	}
	all := validation{Errors: manifest.Problems{}, Warnings: manifest.Problems{}}
	var sources []manifest.Source
	for _, name := range c.Args().Slice() {
		source, err := readSource(c, name)
		if err == nil {
			sources = append(sources, source)
			continue
		}
		all.Errors = append(all.Errors, manifest.Problem{File: name, Message: err.Error()})
		if !asJSON {
			_, _ = fmt.Fprintln(c.App.ErrWriter, "podinit:", err)
		}
	}
	reports, err := loader.Validate(sources, opts, workloads.Read)
	if err != nil {
		return err
	}
	for i, report := range reports {
		all.Errors, all.Warnings = append(all.Errors, report.Errors...), append(all.Warnings, report.Warnings...)
		if asJSON {
			continue
		}
		printWarnings(c, report.Warnings)
		if len(report.Errors) > 0 {
			_, _ = fmt.Fprintln(c.App.ErrWriter, report.Errors)
		} else {
			_, _ = fmt.Fprintln(c.App.Writer, sources[i].File+": valid")
		}
	}
	all.Valid = len(all.Errors) == 0
	if asJSON {
		err = writeIndented(c.App.Writer, all)
	}
	if err == nil && !all.Valid {
		return exitCode(policy.CodeInternal)
	}
	return err
}

func writeIndented[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
