package controller

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"podinit/controller/internal/parent"
	"podinit/internal/control"
	"podinit/internal/lock"
	"podinit/internal/trim"
	"podinit/stage0/pods"
)

// A namespaceController is the process that runs a namespace's detached workloads, each on a loop of its own.
type namespaceController struct {
	Namespace
	*group
	listener *net.UnixListener
	// mailbox brings the clients of earlier controllers.
	mailbox *net.UnixConn
	network namespaceNetwork

	// requests counts those on the socket that are being answered.
	requests atomic.Int32
	// recovered is closed once the first round of adoptions has claimed its workloads.
	recovered chan struct{}
	// finished takes each workload that has ended, and poked any other reason to look whether the work is done.
	finished chan *controller
	poked    chan struct{}
	// awaitsHolders is set while a goroutine waits for those who hold the controller.
	awaitsHolders atomic.Bool
}

// Serve is the main function of a namespace's controller. It returns when the namespace needs none any more, or
// when a successor has taken over and the last connection has ended.
func Serve(root, namespace string) error {
	if namespace == protocolQuery {
		_, err := fmt.Println(protocol)
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("podinit"), 0)
	signals, stopSignals := catchSignals()
	defer stopSignals()
	// The reader of a workload's --events may go away.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	link, err := parent.Inherit()
	if err != nil {
		return err
	}
	n := &namespaceController{
		Namespace: Namespace{root, namespace},
		group:     newGroup(link),
		recovered: make(chan struct{}),
		finished:  make(chan *controller),
		poked:     make(chan struct{}, 1),
	}
	n.namespace, n.trimmer = n, trim.New()
	upgrades := newProgramWatch(link)
	// The newer program may mend what makes this one crash.
	if link.Crashes > 0 && upgrades.install() == nil {
		return link.Succeed()
	}
	if n.listener, err = listenIn(n.path(), link, keptSocket); err != nil {
		return err
	}
	if n.mailbox, err = n.openMailbox(keptClientsIn); err != nil {
		return err
	}
	n.recoverNetwork()
	go n.serve()
	n.recoverWorkloads()
	go upgrades.watch(n.warn)
	return n.loop(signals, upgrades)
}

// loop waits for the controller's end.
func (n *namespaceController) loop(signals <-chan os.Signal, upgrades *programWatch) error {
	var finished *controller
	lost := n.parent.Lost()
	// paused is closed when a handover can begin.
	var paused <-chan struct{}
	for {
		if n.isDone() {
			// The last workload's lock goes with the process, so that a command which waits for it finds all gone.
			return nil
		}
		if finished != nil {
			finished.release()
			finished = nil
		}
		select {
		case finished = <-n.finished:
			n.remove(finished)
		case received := <-signals:
			n.signalled(received)
		case <-n.poked:
		case <-upgrades.installed:
			paused = n.work.pause()
		case <-lost:
			lost, paused = nil, n.work.pause()
		case <-paused:
			if !n.isShuttingDown() {
				return n.handOver()
			}
			paused = nil
			n.work.resume()
		}
	}
}

// poke has the loop look whether the work is done.
func (n *namespaceController) poke() {
	select {
	case n.poked <- struct{}{}:
	default:
	}
}

// isDone reports whether the controller is to end, and if so clears up.
func (n *namespaceController) isDone() bool {
	if len(n.all()) > 0 || n.requests.Load() > 0 && !n.isShuttingDown() {
		return false
	}
	file, err := os.OpenFile(n.path(lockFile), os.O_RDWR, 0)
	if err == nil {
		err = wantedByte.TryTake(file)
	}
	isWanted := errors.Is(err, lock.ErrHeld)
	if isWanted && !n.isShuttingDown() {
		n.awaitHolders(file)
		return false
	}
	n.closeNetwork()
	// The parent outlives this process by a moment, in which a new controller may want the ports and the locks.
	n.parent.DropAll("")
	if err == nil {
		for _, name := range []string{control.Socket, logFile, lockFile} {
			_ = os.Remove(n.path(name))
		}
		_ = unix.Rmdir(n.path())
	}
	_ = file.Close()
	return true
}

// awaitHolders has the loop poked once nobody holds the controller. It takes over the open lock file.
func (n *namespaceController) awaitHolders(file *os.File) {
	if n.awaitsHolders.Swap(true) {
		_ = file.Close()
		return
	}
	go func() {
		_ = wantedByte.Take(file)
		wantedByte.Release(file)
		_ = file.Close()
		n.awaitsHolders.Store(false)
		n.poke()
	}()
}

// recoverWorkloads adopts, all at once, the workloads that an earlier controller ran.
func (n *namespaceController) recoverWorkloads() {
	var claimed []*controller
	for _, name := range n.parent.Names(keptWorkloads) {
		key, kept, _ := strings.Cut(strings.TrimPrefix(name, keptWorkloads), "/")
		if kept != keptLock {
			continue
		}
		if fd, found := n.parent.Take(name); found {
			claimed = append(claimed, n.add(store{n.Root, key}, os.NewFile(uintptr(fd), lockFile), detached()))
		}
	}
	if len(claimed) == 0 && n.parent.Crashes == 0 {
		claimed = n.claimAbandoned()
	}
	close(n.recovered)
	var adopting sync.WaitGroup
	for _, c := range claimed {
		n.work.begin()
		adopting.Go(func() {
			defer n.work.end()
			if err := n.run(c, nil); err != nil {
				_, _ = fmt.Fprintf(os.Stderr, "podinit: adopt %s: %v\n", c.name, err)
			}
		})
	}
	go func() {
		adopting.Wait()
		n.workloadsRecovered()
		if n.parent.Stopping {
			n.signalled(unix.SIGTERM)
		}
		n.poke()
		n.adoptClients()
	}()
}

// claimAbandoned claims the workloads that were running when an earlier parent was killed. Those that went down
// with the machine wait for `podinit resume`.
func (n *namespaceController) claimAbandoned() (claimed []*controller) {
	all, _ := List(n.Root)
	isLive := func(key string) bool { return pods.Find(n.Root, key).Live }
	for _, w := range all {
		if !w.Orphaned() || w.Identity().Namespace != n.Name || w.desired.Settings.Attached || w.progress.Resumed {
			continue
		}
		wasIdle := len(w.progress.Pods) == 0 && w.progress.Boot == pods.BootID()
		if !wasIdle && !slices.ContainsFunc(w.LivePods(), isLive) {
			continue
		}
		if c, err := n.claim(w.store, detached()); err == nil {
			claimed = append(claimed, c)
		}
	}
	return claimed
}

func detached() runOptions { return runOptions{Stdout: io.Discard} }

// run creates or adopts a workload that has been claimed, and returns once it answers. The caller counts that as work.
func (n *namespaceController) run(c *controller, change *Change) error {
	defer c.setAsideIfCrashing()
	isOpen, err := c.open(change)
	if !isOpen {
		n.remove(c)
		c.release()
		return err
	}
	go func() {
		if c.run() != nil {
			n.finished <- c
		}
	}()
	return nil
}
