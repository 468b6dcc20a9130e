package stage0

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0/network"
	"podinit/stage0/pods"
)

// start sets up all that the pod has on the host, starts its PID 1, and follows that as far as Run does.
func (l *launch) start(output link.Output) (code int, err error) {
	if l.owner != nil && l.owner.Stdout != nil {
		output.Stdout = int(l.owner.Stdout.Fd())
		output.Stderr = int(l.owner.Stderr.Fd())
	}
	ports, err := pods.PublishedPorts(l.pod, l.opts.Publish)
	if err != nil {
		return 0, err
	}
	forwards, err := pods.BindPorts(l.dir.Root, ports)
	if err != nil {
		return 0, err
	}
	closePorts := sync.OnceFunc(func() { pods.ClosePorts(forwards) })
	defer closePorts()
	if err := l.recordPorts(ports); err != nil {
		return 0, err
	}
	undoVolumes, err := l.createVolumes()
	if err != nil {
		return 0, err
	}
	defer func() {
		if !l.begun {
			undoVolumes()
		}
	}()
	err = l.host.OpenView(l.pod, l.prealloc)
	closeView := sync.OnceFunc(l.host.View.Close)
	defer closeView()
	if err != nil {
		return 0, err
	}
	attachment, err := network.Attach(network.Request{
		Settings:  l.opts.Network,
		Pod:       l.pod,
		Published: ports,
		Dir:       l.dir.Path,
		Prealloc:  l.prealloc,
		Join:      l.opts.Join,
		Warn:      l.opts.Warn,
	})
	l.dir.Attachment = attachment
	defer attachment.HandOver()
	if err != nil {
		return 0, err
	}
	config, err := l.initConfig(output, forwards, attachment)
	if err != nil {
		return 0, err
	}
	socket, err := l.startInit(config)
	if err != nil {
		return 0, err
	}
	defer func() { _ = socket.Close() }()
	// PID 1 has its own descriptors now. Copies here would only keep what they hold past its end.
	closePorts()
	closeView()
	attachment.HandOver()
	// If PID 1 has died, its exit status says more than this error would.
	_, _ = socket.Write(config.Encode())
	return l.followInit(socket)
}

// record marks the pod as alive. It comes first, since other commands wait for it.
func (l *launch) record() error {
	err := l.dir.Record(pods.State{
		Cgroup:       l.host.Cgroup,
		Namespace:    l.pod.Identity().Namespace,
		StartTime:    l.began.Unix(),
		Remove:       l.opts.Remove,
		GraceSeconds: l.pod.TerminationGracePeriodSeconds,
	})
	if err != nil {
		return fmt.Errorf("write the pod's state: %w", err)
	}
	if l.opts.Saved == nil {
		return nil
	}
	return l.dir.Save(*l.opts.Saved)
}

// recordPorts lets other commands see which of the host's ports the pod holds.
func (l *launch) recordPorts(ports []manifest.Port) error {
	if len(ports) == 0 {
		return nil
	}
	err := l.dir.Update(func(s *pods.State) {
		for _, port := range ports {
			s.Ports = append(s.Ports, pods.PortName(port))
		}
		s.Published = pods.DescribePorts(ports)
	})
	if err != nil {
		return fmt.Errorf("write the pod's state: %w", err)
	}
	return nil
}

// createVolumes makes the pod's volumes. It refuses a pod whose claims another is using, and keeps others from them.
func (l *launch) createVolumes() (undo func(), err error) {
	uses := pods.ClaimUses(l.pod, cmp.Or(l.opts.ClaimHolder, "pod/"+l.pod.Name))
	var workloads []pods.ClaimUse
	if len(uses) > 0 && l.opts.WorkloadClaims != nil {
		workloads = l.opts.WorkloadClaims()
	}
	if err := l.dir.HoldClaims(uses, workloads); err != nil {
		return nil, err
	}
	for _, notice := range slices.Concat(l.host.KeepStoredClaims(l.pod), oci.ImageVolumeNotices(l.pod)) {
		l.opts.Warn(notice)
	}
	return l.host.CreateVolumes(l.pod, l.interrupted)
}
