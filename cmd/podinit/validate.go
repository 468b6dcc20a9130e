package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"podinit/manifest"
	"podinit/policy"
)

func validateCommand() *cli.Command {
	return &cli.Command{
		Name:      "validate",
		Usage:     "report every error in manifests, and start nothing",
		ArgsUsage: "FILE... | -",
		Description: `Each error reads file:line:col: field: problem. The exit code is 0 or 125.

Examples:
  podinit validate pod.json
  podinit validate -o json pods/*.yaml`,
		Flags:  append(manifestFlags(), outputFlag()),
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
	if err = errors.Join(formatErr, err); err != nil {
		return err
	}
	if c.NArg() == 0 {
		return errors.New("validate needs a manifest, or - for stdin")
	}
	all := validation{Errors: manifest.Problems{}, Warnings: manifest.Problems{}}
	for _, name := range c.Args().Slice() {
		_, warnings, err := loadFile(c, name, opts)
		problems, positioned := errors.AsType[manifest.Problems](err)
		if err != nil && !positioned {
			problems = manifest.Problems{{File: name, Message: err.Error()}}
			err = fmt.Errorf("podinit: %w", err)
		}
		all.Errors, all.Warnings = append(all.Errors, problems...), append(all.Warnings, warnings...)
		if asJSON {
			continue
		}
		if printWarnings(c, warnings); err != nil {
			_, _ = fmt.Fprintln(c.App.ErrWriter, err)
		} else {
			_, _ = fmt.Fprintln(c.App.Writer, name+": valid")
		}
	}
	if all.Valid = len(all.Errors) == 0; asJSON {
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
