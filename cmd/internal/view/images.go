package view

import (
	"fmt"
	"strings"
	"time"

	"podinit/image"
)

// Images returns a table of stored images, with a row for each name, or with onlyIDs a line for each image.
func Images(list []image.Summary, onlyIDs bool) string {
	var out strings.Builder
	if onlyIDs {
		for _, summary := range list {
			out.WriteString(summary.ID + "\n")
		}
		return out.String()
	}
	table := NewTable(&out, "NAME", "ID", "SIZE", "ADDED", "IN USE")
	for _, summary := range list {
		names := summary.Names
		if len(names) == 0 {
			names = []string{"<none>"}
		}
		added := summary.Added.In(time.Local).Format("2006-01-02 15:04")
		for _, name := range names {
			table.Row(name, image.ShortID(summary.ID), Bytes(summary.Size), added, yesOrNo(summary.InUse))
		}
	}
	_ = table.Flush()
	return out.String()
}

// Removal returns a line for each name and image that was removed, and one for the room that this freed.
func Removal(r image.Removal) string {
	var out strings.Builder
	for _, name := range r.Names {
		out.WriteString("untagged " + name + "\n")
	}
	for _, id := range r.Images {
		out.WriteString("removed " + image.ShortID(id) + "\n")
	}
	if r.Freed > 0 {
		out.WriteString("freed " + Bytes(r.Freed) + "\n")
	}
	return out.String()
}

// Bytes writes a size in decimal units.
func Bytes(count int64) string {
	if count < 1000 {
		return fmt.Sprintf("%d B", count)
	}
	amount, prefixes := float64(count)/1000, "kMGTPE"
	for amount >= 999.95 {
		amount, prefixes = amount/1000, prefixes[1:]
	}
	return fmt.Sprintf("%.1f %cB", amount, prefixes[0])
}
