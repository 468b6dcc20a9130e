package stage0

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/internal/output"
	"podinit/internal/record"
	"podinit/internal/systemd"
	"podinit/policy"
	"podinit/stage0/pods"
)

// outputFiles are opened by the launcher, since PID 1 cannot see the host.
type outputFiles struct {
	// journal is nil unless the pod writes to systemd's.
	journal *os.File
	all     []*os.File
}

func openOutputs(opts Options) (*outputFiles, link.Output, error) {
	files := &outputFiles{}
	var errs []error
	open := func(flag, name string) (fd int) {
		if name == "" {
			return 0
		}
		file, err := output.Open(name, 0)
		if opts.Detach && output.IsStandard(file) {
			err = errors.New("a detached pod has no stdout or stderr; name a file")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("--%s: %w", flag, err))
			return 0
		}
		fd = int(file.Fd())
		if fd > unix.Stderr {
			files.all = append(files.all, file)
		}
		return fd
	}
	opened := link.Output{LogFormat: opts.LogFormat, Colour: opts.Colour, Quiet: opts.Quiet, Console: opts.Console}
	opened.Result = open("result", opts.Result)
	opened.Events = open("events", opts.Events)
	opened.TerminationLog = open("termination-log", opts.TerminationLog)
	if opts.Journal {
		if files.journal = systemd.OpenJournal(); files.journal != nil {
			opened.Journal = int(files.journal.Fd())
		}
	}
	return files, opened, errors.Join(errs...)
}

// checkOutputs refuses files that a live pod of another name is writing. The
// containers of a Kubernetes Pod have a termination log each, which any
// podinit in them shares by default, so that one is exempt.
func checkOutputs(opts Options) error {
	for _, report := range [][2]string{{"result", opts.Result}, {"events", opts.Events}} {
		if flag, name := report[0], report[1]; output.InUse(name) {
			return fmt.Errorf("--%s: %s is being written by a running pod or workload; name another file", flag, name)
		}
	}
	return nil
}

// empty takes the files for this pod. It comes once the pod's name is ours,
// since the name's last holder may be writing them until then.
func (f *outputFiles) empty() {
	for _, file := range f.all {
		if !output.InUse(file.Name()) {
			// A pipe or a device has nothing to lose.
			_ = file.Truncate(0)
			output.Hold(file)
		}
	}
}

func (f *outputFiles) close() {
	for _, file := range f.all {
		_ = file.Close()
	}
	_ = f.journal.Close()
	f.all, f.journal = nil, nil
}

// ReportFailure tells the files in opts why podinit failed when no PID 1 could,
// so that none still speaks of an earlier run. Those that a live pod or workload
// is writing are left alone.
func ReportFailure(name string, opts Options, why error) {
	if errors.Is(why, pods.ErrNameInUse) {
		return
	}
	for _, file := range []*string{&opts.Result, &opts.Events, &opts.TerminationLog} {
		if output.InUse(*file) {
			*file = ""
		}
	}
	status, _ := record.Failure(name, "InternalError", why, time.Now())
	if stop, early := errors.AsType[earlyStop](why); early {
		status.Status.Reason, status.Status.ExitCode = policy.ReasonStopped, new(stop.code())
	}
	// A FIFO with no reader must not block.
	_ = output.Write(opts.Result, unix.O_NONBLOCK, status.Encode())
	if opts.TerminationLog != "/dev/stderr" {
		_ = output.Write(opts.TerminationLog, unix.O_NONBLOCK, record.TerminationMessage(why.Error()+"\n"))
	}
	if !errors.Is(why, errLostInit) && opts.Events != "-" && !strings.HasPrefix(opts.Events, "/dev/") {
		_ = os.Truncate(opts.Events, 0)
	}
}
