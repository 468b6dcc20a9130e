package application

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"podinit/controller"
	inplace "podinit/stage0/change"
	"podinit/stage0/pods"
)

// This file changes a lone pod that is running: in place if it can, and else by replacing it.

// changeRequest compiles the pod as its launcher would, without its images.
func (c *podChange) changeRequest() (inplace.Request, error) {
	pod, err := c.request.CompilePod(c.compiled.Identity(), &c.saved)
	return inplace.Request{
		Root:           c.request.root(),
		Pod:            pod,
		Saved:          &c.saved,
		Operator:       &c.settings,
		WorkloadClaims: controller.ClaimUses(c.request.root()),
		Warn:           c.request.Workload.Warn,
	}, err
}

func (c *podChange) previewLive(e *effect) error {
	request, err := c.changeRequest()
	if err != nil {
		return err
	}
	if err := request.Pod.UseImages(c.saved.Images); err != nil {
		return err
	}
	// Another member may be about to give a claim up. The whole plan checks them, and so does the commit.
	request.SkipClaims = true
	plan, err := inplace.NewPlan(request)
	if err != nil {
		return err
	}
	e.outcome, e.reasons = outcomeOf(plan), plan.Lines()
	if c.last != nil {
		e.droppedEnv = c.saved.Env.Lacks(c.last.Env)
	}
	return nil
}

func outcomeOf(plan *inplace.Plan) string {
	switch {
	case plan.Replace != "":
		return Restarted
	case plan.Unchanged():
		return Unchanged
	default:
		return Configured
	}
}

// commitLive plans again, since the pod may have changed while other members were committed.
func (c *podChange) commitLive() (outcome string, err error) {
	request, err := c.changeRequest()
	if err != nil {
		return "", err
	}
	// The plan's leases are on the images of all members.
	images := c.request.Images
	images.Root, images.Options = c.request.root(), c.settings.Images
	images.Mappings, images.Pinned = nil, c.saved.Images
	if request.Leases, err = images.Resolve(request.Pod); err != nil {
		return "", err
	}
	defer func() {
		for _, lease := range request.Leases {
			_ = lease.Close()
		}
	}()
	plan, err := inplace.NewPlan(request)
	switch {
	case err != nil:
		return "", err
	case plan.Replace != "":
		return Restarted, c.replace()
	}
	if err := plan.Apply(); err != nil {
		return "", err
	}
	return outcomeOf(plan), controller.Relabel(c.request.root(), request.Pod)
}

// replace stops the pod and starts the new one, or else the old one again. No signal ends it halfway.
func (c *podChange) replace() error {
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(ignored)
	id := c.compiled.Identity()
	if _, err := c.existing.Stop(pods.StopOptions{}); err != nil {
		return err
	}
	err := c.request.StartPod(id, &c.saved)
	if err == nil || c.last == nil {
		return err
	}
	if againErr := c.request.StartPod(id, c.last); againErr != nil {
		return errors.Join(err, againErr)
	}
	return fmt.Errorf("%w, so the pod was started again as it was", err)
}
