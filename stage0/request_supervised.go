package stage0

import (
	"os"

	"golang.org/x/sys/unix"

	"podinit/internal/threads"
	"podinit/manifest"
	"podinit/oci/supervise"
	"podinit/stage0/pods"
	"podinit/stage1"
)

// RunSupervised runs the pod that podinit-oci has put in place of a container's process, and returns its exit code.
func RunSupervised(extras *stage1.Extras, warn func(error)) (code int, err error) {
	s, err := supervise.Receive()
	if err != nil {
		return 0, err
	}
	threads.Reserve()
	for _, warning := range s.Warnings {
		warn(manifest.Problems{warning})
	}
	opts := Options{LogFormat: "prefix", Records: pods.Limits{PodLogBytes: s.LogBytes}, Warn: warn}
	if unix.Access(s.TerminationLog, unix.W_OK) == nil {
		opts.TerminationLog = s.TerminationLog
	}
	inProcess := InProcess{FallbackRoots: FallbackRoots(os.Geteuid()), Extras: extras, Console: s.Console}
	if code, err = inProcess.Run(s.Pod, opts); err != nil {
		ReportFailure(s.Pod.Name, opts, err)
	}
	return code, err
}
