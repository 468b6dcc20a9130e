package stage0

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"podinit/stage1"
)

// outputFiles are opened by the launcher, since PID 1 cannot see the host.
type outputFiles struct {
	all    []*os.File
	result *os.File
}

func openOutputs(opts Options) (*outputFiles, stage1.Output, error) {
	files := &outputFiles{}
	var faults []error
	open := func(flag, name string) (file *os.File, fd int) {
		if name == "" {
			return nil, 0
		}
		file, err := openOutput(name)
		if err != nil {
			faults = append(faults, fmt.Errorf("--%s: %w", flag, err))
			return nil, 0
		}
		if fd = int(file.Fd()); fd > unix.Stderr {
			files.all = append(files.all, file)
		}
		return file, fd
	}
	output := stage1.Output{LogFormat: opts.LogFormat, Colour: opts.Colour, Quiet: opts.Quiet}
	files.result, output.Result = open("result", opts.Result)
	_, output.Events = open("events", opts.Events)
	_, output.TerminationLog = open("termination-log", opts.TerminationLog)
	return files, output, errors.Join(faults...)
}

// openOutput does not open stdout or stderr anew, which would empty a file
// that they are redirected to.
func openOutput(name string) (*os.File, error) {
	switch name {
	case "-", "/dev/stdout":
		return os.Stdout, nil
	case "/dev/stderr":
		return os.Stderr, nil
	default:
		return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	}
}

func (f *outputFiles) writeResult(result []byte) {
	if f.result != nil {
		_, _ = f.result.Write(result)
	}
}

func (f *outputFiles) close() {
	for _, file := range f.all {
		_ = file.Close()
	}
}

// WriteTerminationLog records why podinit failed when no PID 1 could.
func WriteTerminationLog(name string, why error) {
	file, err := openOutput(name)
	if err != nil || file == os.Stderr {
		return
	}
	_, _ = file.Write(stage1.TerminationMessage(why.Error() + "\n"))
	if file != os.Stdout {
		_ = file.Close()
	}
}
