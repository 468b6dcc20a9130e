package fullcommands

import (
	"errors"
	"fmt"

	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/stage0"
)

// controllerRequest returns the part of a request that comes from the manifest and its flags.
func controllerRequest(
	s *commands.Session,
	r *commands.ManifestRequest,
	compiled *commands.Compiled,
) (controller.Request, error) {
	network, networkErr := stage0.ChooseNetwork(r.Network)
	_, operatorErr := s.Operator()
	return controller.Request{
		Root:         s.Root(),
		Sample:       compiled.Pod,
		Sources:      compiled.Sources,
		Manifest:     compiled.Options,
		Config:       s.ConfigFile(),
		Network:      network,
		NetworkGiven: r.NetworkGiven,
		Warn:         s.Report.Warn,
	}, errors.Join(networkErr, operatorErr)
}

// RunWorkload returns when a detached workload has begun, or one in the foreground has ended.
func (Commands) RunWorkload(
	s *commands.Session,
	r *commands.RunRequest,
	run *stage0.Run,
	compiled *commands.Compiled,
) (code int, err error) {
	request, err := controllerRequest(s, &r.Manifest, compiled)
	if err != nil {
		return 0, err
	}
	launch := &r.Launch
	request.Images = launch.Images
	request.Engine = r.Engine
	request.Publish = launch.Publish
	request.Interactive, request.TTY = launch.Interactive, launch.TTY
	request.Detach, request.Remove, request.Quiet = launch.Detach, launch.Remove, launch.Quiet
	request.LogFormat = launch.LogFormat
	request.Result, request.Events, request.TerminationLog = launch.Result, launch.Events, run.Options.TerminationLog
	request.Stdout = s.Stdout
	if code, err = controller.Run(request); err == nil && launch.Detach {
		_, _ = fmt.Fprintln(s.Stdout, s.Address(compiled.Pod.Workload().Identity()))
	}
	return code, keepFromFiles(s, err)
}

// Control runs a namespace's controller, until that ends.
func (Commands) Control(root, namespace string) error { return controller.Serve(root, namespace) }
