package change

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/stage0/pods"
)

// Apply carries out a plan that does not replace the pod, and returns once the apps that it touches
// have started. If one fails to, the pod goes back to its old manifest. Once PID 1 has the change, it
// goes on without this process.
func (p *Plan) Apply() error {
	r := p.request
	switch {
	case p.Replace != "":
		return fmt.Errorf("pod %s cannot be changed in place: %s", r.Pod.Name, p.Replace)
	case p.Unchanged() && p.host == nil:
		return nil
	case p.Unchanged():
		// An earlier apply may have been killed before it could say so.
		return p.recordState()
	}
	change := &link.Change{
		Revision: p.now.Revision,
		Pod:      r.Pod,
		Apps:     p.diff.Apps,
		Volumes:  p.diff.Volumes,
		LogBytes: min(p.now.LogBytes, pods.LogBytes(r.Operator.Records, len(r.Pod.Apps))),
	}
	if p.host != nil {
		return p.applyIsolated(change)
	}
	result, err := p.live.Change(change, func() {})
	return errors.Join(err, errorOf(result))
}

func errorOf(result link.ChangeResult) error {
	if result.Error == "" {
		return nil
	}
	return errors.New(result.Error)
}

// applyIsolated first makes on the host what the new apps need. It undoes that if the change does not hold.
func (p *Plan) applyIsolated(change *link.Change) (err error) {
	r := p.request
	formerClaims := p.live.State().Claims
	// If PID 1 gives no answer, the pod may have either manifest, and keeps what both need.
	result, answered := link.ChangeResult{}, true
	undoVolumes := func() {}
	defer func() {
		switch {
		case result.InForce:
			err = errors.Join(err, p.recordState(), p.host.Reweigh(p.now.Pod, r.Pod))
		case answered:
			undoVolumes()
			err = errors.Join(err, p.live.Update(func(s *pods.State) { s.Claims = formerClaims }))
		}
	}()

	if err := p.live.AddClaims(p.claims(), r.WorkloadClaims); err != nil {
		return err
	}
	undo, err := p.createVolumes()
	if err != nil {
		return err
	}
	undoVolumes = undo
	forwards, bound, err := p.bindPorts()
	if err != nil {
		return err
	}
	// A copy here would keep a port or a mount from being freed when the pod goes back.
	letGo := sync.OnceFunc(func() {
		pods.ClosePorts(bound)
		p.host.View.Close()
	})
	defer letGo()
	if err := p.host.OpenViewForRevision(r.Pod); err != nil {
		return err
	}
	change.Host, change.Forwards = p.host, forwards
	for _, lease := range r.Leases {
		change.Leases = append(change.Leases, int(lease.Fd()))
	}
	if change.Saved, err = r.Saved.Encode(); err != nil {
		return err
	}
	result, err = p.live.Change(change, letGo)
	answered = err == nil
	return errors.Join(err, errorOf(result))
}

// createVolumes makes the claims and host paths that are new to the pod, and warns as `run` does of the new apps' images.
func (p *Plan) createVolumes() (undo func(), err error) {
	part := *p.request.Pod
	part.Apps, part.Volumes = nil, nil
	for _, app := range p.request.Pod.Apps {
		if slices.Contains(p.Apps, policy.AppChange{App: app.Name, Kind: policy.Added}) {
			part.Apps = append(part.Apps, app)
		}
	}
	for _, notice := range oci.ImageVolumeNotices(&part) {
		p.request.Warn(notice)
	}
	part.Apps = p.request.Pod.Apps
	for _, volume := range p.request.Pod.Volumes {
		isKept := slices.ContainsFunc(p.now.Pod.Volumes, func(v manifest.Volume) bool { return v.Name == volume.Name })
		// fsGroup is not applied again under an app that is writing there.
		if !isKept || slices.Contains(p.diff.Volumes, volume.Name) || volume.Claim() == nil {
			part.Volumes = append(part.Volumes, volume)
		}
	}
	return p.host.CreateVolumes(&part, func() error { return nil })
}

// recordState tells other commands what the pod has now.
func (p *Plan) recordState() error {
	claims := p.claims()
	for i := range claims {
		claims[i].Pod = p.live.Name
	}
	return p.live.Update(func(s *pods.State) {
		s.Claims, s.GraceSeconds = claims, p.request.Pod.TerminationGracePeriodSeconds
		recordPorts(s, pods.DescribePorts(p.ports))
	})
}
