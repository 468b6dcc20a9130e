// Package netd configures a machine's interfaces, statically or by DHCP, and keeps their leases.
// It runs in a child of the machine's boot stage. Only the full program imports it.
package netd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"podinit/internal/fullcall"
	"podinit/internal/report"
	"podinit/vm/internal/retry"
	"podinit/vm/netconf"
)

// Serve answers netconf.Call. It then renews leases until the machine ends, or returns if there are none.
func Serve() error {
	// Without this process the machine would lose its address.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)
	d := &daemon{reporter: report.Stderr()}
	err := fullcall.Serve(func(request netconf.Request) (hostname string, err error) {
		d.writeResolver = func(text []byte) error { return writeResolvConf(text, request.Scratch) }
		if request.Background {
			d.configureInBackground(request.Specs, request.SetsHostname)
			return "", nil
		}
		ctx, cancel := context.WithDeadlineCause(context.Background(), request.Deadline, errors.New(request.Expired))
		defer cancel()
		return d.configure(ctx, request.Specs)
	})
	if err == nil {
		d.leases.Wait()
	}
	return err
}

// A daemon holds what the machine's interfaces share.
type daemon struct {
	reporter      *report.Reporter
	writeResolver func(text []byte) error
	leases        sync.WaitGroup

	// mu guards the rest, which is what resolv.conf is made from and what it last was.
	mu      sync.Mutex
	configs []netconf.Config
	written string
}

// configure configures each interface in turn, and returns the first hostname that was given or offered.
func (d *daemon) configure(ctx context.Context, specs []netconf.Spec) (hostname string, err error) {
	d.configs = make([]netconf.Config, len(specs))
	var leased []func()
	for rank, spec := range specs {
		hostname = cmp.Or(hostname, spec.Static.Hostname)
		if !spec.DHCP && !spec.Static.Address.IsValid() {
			d.updateResolver(rank, spec.Static)
			continue
		}
		n := &nic{daemon: d, spec: spec, rank: rank}
		if err := retry.Until(ctx, n.find); err != nil {
			return "", err
		}
		held, err := n.start(ctx)
		if err != nil {
			return "", fmt.Errorf("configure %s: %w", n.name(), err)
		}
		if spec.DHCP {
			hostname = cmp.Or(hostname, held.Hostname)
			leased = append(leased, func() { n.keep(held) })
		}
	}
	// After an error this process must end, since its parent waits for that.
	for _, keep := range leased {
		d.leases.Go(keep)
	}
	return hostname, nil
}
