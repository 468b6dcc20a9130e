package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"text/tabwriter"

	"golang.org/x/sys/unix"
)

// A report is all that one run has measured.
type report struct {
	Version int      `json:"version"`
	Kernel  string   `json:"kernel"`
	Cores   int      `json:"cores"`
	Peers   []string `json:"peers"`
	Figures []figure `json:"figures"`
	Remarks []string `json:"remarks"`
}

// A figure is one entrant's time. Ratio, Target and Aim are multiples of podinit's.
type figure struct {
	Work      string  `json:"work"`
	By        string  `json:"by"`
	Samples   int     `json:"samples"`
	MedianMS  float64 `json:"medianMs"`
	FastestMS float64 `json:"fastestMs"`
	Ratio     float64 `json:"ratio"`
	Target    float64 `json:"target,omitempty"`
	Aim       float64 `json:"aim,omitempty"`
}

func newReport() *report {
	var system unix.Utsname
	must(unix.Uname(&system))
	return &report{
		Version: 1,
		Kernel:  unix.ByteSliceToString(system.Release[:]),
		Cores:   runtime.NumCPU(),
		Peers:   []string{peerVersion("crun"), peerVersion("runc")},
	}
}

func (r *report) find(work, by string) *figure {
	for i, f := range r.Figures {
		if f.Work == work && f.By == by {
			return &r.Figures[i]
		}
	}
	return nil
}

func (r *report) print() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "work\tby\tsamples\tmedian ms\tfastest ms\tratio\ttarget\taim")
	for _, f := range r.Figures {
		_, _ = fmt.Fprintf(
			table,
			"%s\t%s\t%d\t%.2f\t%.2f\t%.1fx\t%s\t%s\n",
			f.Work,
			f.By,
			f.Samples,
			f.MedianMS,
			f.FastestMS,
			f.Ratio,
			f.against(f.Target),
			f.against(f.Aim),
		)
	}
	must(table.Flush())
	fmt.Println()
	for _, line := range r.Remarks {
		fmt.Println(line)
	}
}

func (f figure) against(goal float64) string {
	if goal == 0 {
		return ""
	}
	return fmt.Sprintf("%gx, %s", goal, verdict(f.Ratio >= goal))
}

func (r *report) save(name string) {
	text, err := json.MarshalIndent(r, "", "  ")
	must(err, os.WriteFile(name+".json", append(text, '\n'), 0o644), os.WriteFile(name+".svg", r.chart(), 0o644))
}
