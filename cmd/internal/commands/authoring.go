package commands

import (
	"podinit/cmd/internal/cmdline"
	"podinit/policy/simulate"
	"podinit/stage0"
)

// This file declares the commands that help to write a manifest. The full program carries them out.

func (s *Session) planCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "plan",
		Summary:  "draw a pod's tree, its start and stop order and its effective settings",
		Operands: cmdline.Operands{Usage: "FILE... | DIR... | -", Needs: needsManifest},
		Description: `Nothing is started or pulled, and the paths in the manifest need not exist.
Of a stored image, only the HEALTHCHECK is read.
Fields that mean nothing on one machine are listed. With -o json the output is a
native manifest of the same pod, with every default filled in and secrets hidden.
For a folder, or several workloads, it describes each namespace and all that is in it.

Examples:
  podinit plan pod.yaml configmap.yaml
  podinit plan pod.yaml --grace 5 -o json > effective.json`,
		Define: s.definePlan,
	}
}

func (s *Session) definePlan(f *cmdline.Flags) cmdline.Action {
	var r ManifestRequest
	s.declareOutputAndRoot(f)
	s.declareConfig(f)
	r.declare(f, stage0.Auto)
	r.declareFolders(f)
	return func(call *cmdline.Call) error {
		if err := s.requireFull("`podinit plan`"); err != nil {
			return err
		}
		r.Files = call.Operands
		return s.program.Commands.Plan(s, &r)
	}
}

func (s *Session) simulateCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "simulate",
		Summary:  "rehearse failures: the real policy on a fake clock, with nothing run",
		Operands: cmdline.Operands{Usage: "FILE... | -", Needs: needsManifest},
		Description: `Apps start and stop at once, init apps succeed, and probes and hooks pass,
unless a flag says otherwise; those flags may be repeated. Times are seconds from
the start of the pod. A CODE is an exit code, a signal's name, or oom.

The exit code is the pod's own, or 0 if the pod is still up when time runs out.

Examples:
  podinit simulate pod.yaml --exit db=1@5 --exit db=1@6 --until 60
  podinit simulate pod.yaml --exit-each web=3@1.5
  podinit simulate pod.yaml --fail-probe web=liveness@20-60
  podinit simulate pod.yaml --signal TERM@10 --on-stop web=0@8 --ignore-stop db
  podinit simulate pod.yaml --exit db=oom@5 -o json`,
		Define: s.defineSimulate,
	}
}

// A SimulateRequest is what `simulate` asks for.
type SimulateRequest struct {
	Manifest ManifestRequest
	// Directives are in the order given. Reading their values needs the pod.
	Directives []Directive
}

// A Directive is one thing that is to happen in a simulation.
type Directive struct{ Name, Value string }

func (s *Session) defineSimulate(f *cmdline.Flags) cmdline.Action {
	var r SimulateRequest
	for _, directive := range simulate.Directives() {
		f.Func(directive.Name, "`"+directive.Form+"`: "+directive.Meaning, func(value string) error {
			r.Directives = append(r.Directives, Directive{directive.Name, value})
			return nil
		})
	}
	s.declareOutput(f)
	r.Manifest.declare(f, stage0.Auto)
	return func(call *cmdline.Call) error {
		if err := s.requireFull("`podinit simulate`"); err != nil {
			return err
		}
		r.Manifest.Files = call.Operands
		return s.program.Commands.Simulate(s, &r)
	}
}

func (s *Session) schemaCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "schema",
		Summary:  "print a JSON Schema of the native manifest, for editors",
		Operands: cmdline.Operands{Most: cmdline.None, Hint: "to check a manifest, use `podinit validate`"},
		Description: `The schema checks each value by itself; podinit validate checks the rest.

Example:
  podinit schema > podinit.schema.json`,
		Define: func(*cmdline.Flags) cmdline.Action { return s.schema },
	}
}

func (s *Session) schema(*cmdline.Call) error {
	if err := s.requireFull("`podinit schema`"); err != nil {
		return err
	}
	return s.program.Commands.Schema(s)
}
