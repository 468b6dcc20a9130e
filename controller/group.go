package controller

import (
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"podinit/controller/internal/parent"
	"podinit/internal/link"
	"podinit/internal/relay"
	"podinit/internal/trim"
	"podinit/oci"
	"podinit/policy/workload"
	"podinit/stage0/pods"
)

// A group is the workloads that one process runs: those of a namespace's controller, or those of a foreground run.
// Any goroutine may use it.
type group struct {
	// parent and namespace are nil in the foreground.
	parent    *parent.Link
	namespace *namespaceController
	preallocs oci.PreallocCache
	// boot is the machine's pods.BootID.
	boot string
	// limits share the process's descriptors among the clients of all its ports.
	limits *relay.Limits
	work   workInProgress
	// trimmer is nil in the foreground.
	trimmer *trim.Trimmer
	// servicePorts has locks of its own.
	servicePorts servicePorts

	mu      sync.Mutex
	members map[string]*controller
	// reserves has the descriptors that each workload needs for itself.
	reserves map[*controller]int
	// shutdown is the signal that has told all to stop, or nil. interrupts counts Ctrl-Cs.
	shutdown   os.Signal
	interrupts int
}

func newGroup(link *parent.Link) *group {
	g := &group{parent: link, members: map[string]*controller{}, reserves: map[*controller]int{}}
	g.boot = pods.BootID()
	g.limits = relay.NewLimits(g.warn)
	return g
}

// claim makes a workload's directory this process's, and adds the workload to the group.
func (g *group) claim(dir store, options runOptions) (*controller, error) {
	claimed, err := dir.claimAsController()
	if err != nil {
		return nil, err
	}
	if err := g.parent.Keep(dir.keptName(keptLock), int(claimed.Fd())); err != nil {
		_ = claimed.Close()
		return nil, err
	}
	return g.add(dir, claimed, options), nil
}

// add adds a workload whose lock is held.
func (g *group) add(dir store, claimed *os.File, options runOptions) *controller {
	c := newController(g, dir, claimed, options)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members[dir.name] = c
	if g.shutdown != nil {
		c.signal(g.shutdown)
	}
	return c
}

// remove takes out a workload that has ended, or could not be opened.
func (g *group) remove(c *controller) {
	g.mu.Lock()
	if g.members[c.name] == c {
		delete(g.members, c.name)
	}
	delete(g.reserves, c)
	g.mu.Unlock()
	c.endOnce()
	g.wakeDependants(c.name)
}

// all returns the members in the order of their names.
func (g *group) all() []*controller {
	g.mu.Lock()
	defer g.mu.Unlock()
	var all []*controller
	for _, name := range slices.Sorted(maps.Keys(g.members)) {
		all = append(all, g.members[name])
	}
	return all
}

func (g *group) member(key string) *controller {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.members[key]
}

// warn tells every workload of something that concerns the whole process.
func (g *group) warn(err error) {
	for _, c := range g.all() {
		// The reporter is made before the first report.
		if c.latest.Load() != nil {
			c.reporter.warn(err)
		}
	}
}

// reserve keeps that many descriptors for a workload, in place of those that it had.
func (g *group) reserve(c *controller, descriptors int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reserves[c] = descriptors
	total := pods.MaxUnusedSockets
	for _, reserved := range g.reserves {
		total += reserved
	}
	g.limits.Reserve(total)
}

// catchSignals catches the signals that stop a group, and those that it passes on.
func catchSignals() (signals chan os.Signal, stop func()) {
	signals = make(chan os.Signal, 8)
	forwarded := slices.DeleteFunc(link.ForwardedSignals(), signal.Ignored)
	signal.Notify(signals, append(forwarded, unix.SIGTERM, unix.SIGINT)...)
	return signals, func() { signal.Stop(signals) }
}

// isStopSignal includes SIGKILL, by which a group tells a workload to kill its pods.
func isStopSignal(received os.Signal) bool {
	return received == unix.SIGTERM || received == unix.SIGINT || received == unix.SIGKILL
}

// signalled stops the workloads in order for SIGTERM or SIGINT, kills all their pods for a second SIGINT, and
// passes any other signal on.
func (g *group) signalled(received os.Signal) {
	isStop := isStopSignal(received)
	g.mu.Lock()
	isFirst := isStop && g.shutdown == nil
	if isFirst {
		g.shutdown = received
	}
	if received == unix.SIGINT {
		g.interrupts++
	}
	isKill := received == unix.SIGINT && g.interrupts > 1
	g.mu.Unlock()
	if isFirst {
		g.stopInOrder(received)
	}
	for _, c := range g.all() {
		if isKill {
			c.signal(unix.SIGKILL)
		} else if !isStop {
			c.signal(received)
		}
	}
}

func (g *group) isShuttingDown() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.shutdown != nil
}

// stopInOrder gives each workload the signal once those that stop before it have ended. Until then it runs as ever.
func (g *group) stopInOrder(received os.Signal) {
	all := g.all()
	members := make([]workload.Member, len(all))
	for i, c := range all {
		if latest := c.latest.Load(); latest != nil {
			members[i] = latest.member
		}
	}
	for i, earlier := range workload.StopOrder(members) {
		go func() {
			for _, j := range earlier {
				<-all[j].podsEnded
			}
			all[i].signals <- received
		}()
	}
}
