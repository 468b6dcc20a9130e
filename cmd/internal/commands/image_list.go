package commands

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"podinit/image"
)

func imageListCommand() *cli.Command {
	return &cli.Command{
		Name:    "ls",
		Aliases: []string{"list"},
		Usage:   "list the stored images, newest first",
		Description: `SIZE is that of an image's files, including layers that it shares.

Examples:
  podinit image ls
  podinit image ls -o json`,
		Flags: []cli.Flag{quietFlag("print only ids")},
		Action: imageAction("", func(_ *cli.Context, s *imageSession) (imageList, error) {
			return s.store.List()
		}),
	}
}

type imageList []image.Summary

func (list imageList) text(quiet bool) string {
	var out strings.Builder
	if quiet {
		for _, summary := range list {
			out.WriteString(summary.ID + "\n")
		}
		return out.String()
	}
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tID\tSIZE\tADDED\tIN USE")
	for _, summary := range list {
		names, inUse := summary.Names, "no"
		if len(names) == 0 {
			names = []string{"<none>"}
		}
		if summary.InUse {
			inUse = "yes"
		}
		added := summary.Added.In(time.Local).Format("2006-01-02 15:04")
		for _, name := range names {
			_, _ = fmt.Fprintln(
				table,
				strings.Join([]string{name, image.ShortID(summary.ID), decimalBytes(summary.Size), added, inUse}, "\t"),
			)
		}
	}
	_ = table.Flush()
	return out.String()
}

func decimalBytes(count int64) string {
	if count < 1000 {
		return fmt.Sprintf("%d B", count)
	}
	amount, prefixes := float64(count)/1000, "kMGTPE"
	for amount >= 999.95 {
		amount, prefixes = amount/1000, prefixes[1:]
	}
	return fmt.Sprintf("%.1f %cB", amount, prefixes[0])
}
