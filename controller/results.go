package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"podinit/internal/output"
	podrecord "podinit/internal/record"
)

func (s *Settings) outputs() map[string]string {
	return map[string]string{"result": s.Result, "events": s.Events, "termination-log": s.TerminationLog}
}

// emptyOutputs finds a file that cannot be written, and empties the others of an earlier run's result.
func (c *controller) emptyOutputs() (err error) {
	outputs := c.desired.Settings.outputs()
	inUse := func(flag string) bool { return output.InUse(outputs[flag]) || IsOutput(c.root, outputs[flag]) }
	for _, flag := range []string{"result", "events"} {
		if inUse(flag) {
			return fmt.Errorf("--%s: %s is being written by a running pod or workload; name another file",
				flag, outputs[flag])
		}
	}
	for _, flag := range []string{"result", "termination-log"} {
		// To open and close a FIFO would end its reader.
		if !isFIFO(outputs[flag]) && !inUse(flag) {
			err = errors.Join(err, writeOutput(flag, outputs[flag], nil))
		}
	}
	return err
}

// holdOutputs keeps other commands from overwriting the report files.
func (c *controller) holdOutputs() {
	for _, name := range c.desired.Settings.outputs() {
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if file, err := output.Open(name, 0); err == nil && !output.IsStandard(file) {
			output.Hold(file)
			c.outputs = append(c.outputs, file)
		}
	}
}

// IsOutput reports whether the file is a report file of a detached workload that has not
// ended. Such a workload has no lock on its files while it has no controller.
func IsOutput(root, name string) bool {
	file, err := os.Stat(name)
	if err != nil || !file.Mode().IsRegular() {
		return false
	}
	all, _ := List(root)
	for _, w := range all {
		if w.err != nil || w.Ended() || w.desired.Settings.Attached {
			continue
		}
		for _, own := range w.desired.Settings.outputs() {
			if info, err := os.Stat(own); err == nil && os.SameFile(info, file) {
				return true
			}
		}
	}
	return false
}

// writeResults waits for the reader of a FIFO, but not for long once the workload has been told to stop.
func (c *controller) writeResults(final *Report) error {
	written := make(chan error, 1)
	settings := c.desired.Settings
	if !isFIFO(settings.Result) && !isFIFO(settings.TerminationLog) {
		return writeResults(final, settings)
	}
	c.reporter.await(func() { written <- writeResults(final, settings) })
	select {
	case err := <-written:
		return err
	default:
		return errors.New("the FIFO of --result or --termination-log has no reader")
	}
}

func isFIFO(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().Type() == os.ModeNamedPipe
}

func writeResults(final *Report, settings Settings) error {
	result, _ := json.MarshalIndent(final.Object, "", "  ")
	err := writeOutput("result", settings.Result, append(result, '\n'))
	if *final.ExitCode != 0 && settings.TerminationLog != "/dev/stderr" {
		message := podrecord.TerminationMessage(final.Closing() + "\n")
		err = errors.Join(err, writeOutput("termination-log", settings.TerminationLog, message))
	}
	return err
}

func writeOutput(flag, name string, text []byte) error {
	if err := output.Write(name, 0, text); err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return nil
}
