package fullcommands

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/plan"
	"podinit/image"
	"podinit/internal/report"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/schema"
	"podinit/policy"
	"podinit/policy/simulate"
)

// Plan describes the pod, if the operator's rules admit it.
func (Commands) Plan(s *commands.Session, r *commands.ManifestRequest) error {
	r.Options.SkipFiles = true
	compiled, err := s.Compile(r)
	if errors.Is(err, loader.ErrApplication) {
		return planApplications(s, r)
	}
	if err != nil {
		return err
	}
	operator, err := s.Operator()
	if err != nil {
		return err
	}
	if err := operator.Admit(compiled.Pod); err != nil {
		return err
	}
	pod := compiled.Pod.Redacted()
	return s.Write(pod, plan.Describe(pod, storedImages(s, pod)))
}

// storedImages returns those whose health checks the pod would take. A plan needs no store, so it passes over an
// image that cannot be read, whatever the reason.
func storedImages(s *commands.Session, pod *manifest.Pod) map[string]*manifest.Image {
	store, err := image.Open(s.Root().Path, image.Options{})
	if err != nil {
		return nil
	}
	images := map[string]*manifest.Image{}
	for _, app := range pod.Apps {
		if !pod.TakesHealthCheck(app) || images[app.Image] != nil {
			continue
		}
		if held, err := store.Find(app.Image); err == nil {
			images[app.Image] = held.Image
			image.Release(held.Lease)
		}
	}
	return images
}

// Schema prints the JSON Schema of the native manifest.
func (Commands) Schema(s *commands.Session) error {
	text, err := schema.Generate()
	if err == nil {
		_, err = fmt.Fprintf(s.Stdout, "%s\n", text)
	}
	return err
}

// Simulate prints what the policy would do, and gives the exit code that the pod would have.
func (Commands) Simulate(s *commands.Session, r *commands.SimulateRequest) error {
	r.Manifest.Options.SkipFiles = true
	pod, err := composePod(s, &r.Manifest)
	if pod == nil && err == nil {
		var compiled *commands.Compiled
		if compiled, err = s.Compile(&r.Manifest); err == nil {
			pod = compiled.Pod
		}
	}
	if err != nil {
		return err
	}
	script := simulate.NewScript(pod)
	script.Load = func(file string) (*manifest.Pod, error) {
		next := r.Manifest
		next.Files, next.Options.Name = []string{file}, pod.Name
		changed, err := s.Compile(&next)
		if err != nil {
			return nil, err
		}
		return changed.Pod, nil
	}
	// These come first, since the other directives may name the apps that they add.
	rank := map[string]int{"apply": -1}
	slices.SortStableFunc(r.Directives, func(a, b commands.Directive) int { return rank[a.Name] - rank[b.Name] })
	for _, directive := range r.Directives {
		err = errors.Join(err, script.Add(directive.Name, directive.Value))
	}
	if err != nil {
		return err
	}
	result, err := script.Run()
	if err != nil {
		return err
	}
	if s.WantsJSON() {
		err = writeSimulatedEvents(s.Stdout, result.Timeline)
	} else {
		_, err = io.WriteString(s.Stdout, result.String())
	}
	for _, missed := range result.Missed {
		s.Report.Print(report.Warning, "warning: "+missed)
	}
	if err != nil {
		return err
	}
	return commands.ExitCode(result.Code)
}

// A simulatedEvent is a line of `simulate -o json`.
type simulatedEvent struct {
	At float64 `json:"at"`
	policy.Note
}

func writeSimulatedEvents(w io.Writer, timeline []simulate.Line) error {
	out := bufio.NewWriter(w)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, line := range timeline {
		if line.Type == "" {
			continue
		}
		// Duration.Seconds would give 1.1400000000000001 for 1.14.
		if err := encoder.Encode(simulatedEvent{float64(line.At) / 1e9, line.Note}); err != nil {
			return err
		}
	}
	return out.Flush()
}
