package netd

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/vm/netconf"
)

// lateAfter is how long an interface may be without an address before the console is told.
const lateAfter = 10 * time.Second

// configureInBackground gives a static address to each interface that is there, and leaves the rest to
// goroutines that never give up.
func (d *daemon) configureInBackground(specs []netconf.Spec, setsHostname bool) {
	d.configs = make([]netconf.Config, len(specs))
	var naming sync.Once
	name := func(hostname string) {
		if hostname != "" && setsHostname {
			naming.Do(func() { _ = unix.Sethostname([]byte(hostname)) })
		}
	}
	for _, spec := range specs {
		name(spec.Static.Hostname)
	}
	for rank, spec := range specs {
		n := &nic{daemon: d, spec: spec, rank: rank}
		switch {
		case !spec.DHCP && !spec.Static.Address.IsValid():
			d.updateResolver(rank, spec.Static)
		case !spec.DHCP && n.find() == nil:
			if _, err := n.start(context.Background()); err != nil {
				d.reporter.Warnf("configure %s: %v", n.name(), err)
			}
		default:
			d.leases.Go(func() {
				held := n.persist()
				name(held.Hostname)
				if spec.DHCP {
					n.keep(held)
				}
			})
		}
	}
}

// persist waits for the interface, and then for its address.
func (n *nic) persist() lease {
	began, hasWarned := time.Now(), false
	for err := n.find(); err != nil; err = n.find() {
		if !hasWarned && time.Since(began) > lateAfter {
			hasWarned = true
			n.reporter.Warnf("%v; podinit goes on looking", err)
		}
		time.Sleep(min(time.Since(began)+10*time.Millisecond, 2*time.Second))
	}
	name := n.name()
	late := time.AfterFunc(lateAfter, func() { n.reporter.Warnf("%s has no lease yet; podinit goes on asking", name) })
	defer late.Stop()
	for delay := time.Second; ; delay = min(2*delay, 10*time.Minute) {
		held, err := n.start(context.Background())
		if err == nil {
			return held
		}
		n.reporter.Warnf("configure %s: %v; podinit tries again in %v", name, err, delay)
		time.Sleep(delay)
	}
}
