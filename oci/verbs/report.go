package verbs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"podinit/oci/internal/lifecycle"
)

func printJSON[T any](value T, indent string) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", indent)
	return out.Encode(value)
}

func (c *call) state() error {
	return c.onContainer(func(container *lifecycle.Container) error { return printJSON(container.State(), "  ") })
}

func (c *call) formatFlag() (asJSON *bool) {
	asJSON = new(false)
	c.each("format f", "`table` or json", func(format string) error {
		*asJSON = format == "json"
		if !*asJSON && format != "table" {
			return errors.New("it is neither table nor json")
		}
		return nil
	})
	return asJSON
}

// list prints the containers as a table, as JSON, or only their ids.
func (c *call) list() error {
	asJSON, quiet := c.formatFlag(), c.toggle("quiet q", "print only the ids")
	if _, err := c.operands(0, 0); err != nil {
		return err
	}
	containers, err := c.runtime.List()
	if err != nil {
		return err
	}
	states := make([]lifecycle.State, len(containers))
	for i, container := range containers {
		states[i] = container.State()
	}
	if *asJSON && !*quiet {
		return printJSON(states, "")
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	if !*quiet {
		_, _ = fmt.Fprintln(out, "ID\tPID\tSTATUS\tBUNDLE\tCREATED\tENGINE")
	}
	for _, s := range states {
		if *quiet {
			_, _ = fmt.Fprintln(out, s.ID)
		} else {
			created := s.Created.Format(time.RFC3339Nano)
			_, _ = fmt.Fprintf(out, "%s\t%d\t%s\t%s\t%s\t%s\n", s.ID, s.Pid, s.Status, s.Bundle, created, s.Engine)
		}
	}
	return out.Flush()
}

// ps prints the container's pids as JSON, or their lines of the host's ps.
func (c *call) ps() error {
	asJSON := c.formatFlag()
	container, options, err := c.containerAndWords()
	if err != nil {
		return err
	}
	pids := append([]int{}, container.Pids()...)
	if *asJSON {
		return printJSON(pids, "")
	}
	if len(options) == 0 {
		options = []string{"-ef"}
	}
	ps := exec.Command("ps", options...)
	ps.Stderr = os.Stderr
	table, err := ps.Output()
	if err != nil {
		return fmt.Errorf("run the host's ps: %w; --format json does without it", err)
	}
	heading, rows, _ := strings.Cut(string(table), "\n")
	column := slices.Index(strings.Fields(heading), "PID")
	if column < 0 {
		return errors.New("ps printed no PID column")
	}
	kept := heading + "\n"
	for row := range strings.Lines(rows) {
		if fields := strings.Fields(row); len(fields) > column {
			if pid, _ := strconv.Atoi(fields[column]); slices.Contains(pids, pid) {
				kept += row
			}
		}
	}
	_, err = fmt.Print(kept)
	return err
}
