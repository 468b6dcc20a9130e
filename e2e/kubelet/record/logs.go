package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/e2e/kubelet"
)

// podLogs holds a pod's log files open, because the kubelet deletes those of
// earlier runs and of removed pods. Each is named CONTAINER/RUN.log.
type podLogs struct {
	pattern string
	files   map[string]*os.File
}

func newPodLogs(name string) *podLogs {
	return &podLogs{"/var/log/pods/*_" + name + "_*/*/?.log", map[string]*os.File{}}
}

// read returns all output so far.
func (l *podLogs) read() ([]kubelet.Line, error) {
	paths, err := filepath.Glob(l.pattern)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if l.files[path] == nil {
			if l.files[path], err = os.Open(path); err != nil {
				return nil, err
			}
		}
	}
	var output []kubelet.Line
	for _, path := range slices.Sorted(maps.Keys(l.files)) {
		text, err := io.ReadAll(io.NewSectionReader(l.files[path], 0, math.MaxInt64))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			line, whole := strings.CutSuffix(line, "\n")
			if !whole {
				break
			}
			fields := strings.SplitN(line, " ", 4)
			if len(fields) != 4 {
				return nil, fmt.Errorf("%s: %q is not TIME STREAM F|P TEXT", path, line)
			}
			output = append(output, kubelet.Line{
				Container: filepath.Base(filepath.Dir(path)),
				Stream:    fields[1],
				Partial:   fields[2] == "P",
				Text:      fields[3],
			})
		}
	}
	return output, nil
}

func (l *podLogs) close() {
	for _, file := range l.files {
		_ = file.Close()
	}
}
