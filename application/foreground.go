package application

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/controller"
)

// Run carries out a plan whose request is for the Foreground. It returns when all its pods and workloads have ended,
// with the first exit code that is not 0. SIGTERM and SIGINT stop them all, and so does one that cannot be started.
func (p *Plan) Run() (code int, err error) {
	// Whatever has not yet caught the signals, or no longer does, must not let one end the process.
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, unix.SIGTERM, unix.SIGINT)
	defer signal.Stop(stops)
	defer func() { err = errors.Join(err, p.forgetNewObjects()) }()
	if err := p.storeObjects(); err != nil {
		return 0, err
	}
	users := slices.DeleteFunc(p.members(), func(m *member) bool { return !m.isUser })
	if _, err := commitMembers([][]*member{users}); err != nil {
		return 0, err
	}
	if err := p.pruneNow(); err != nil {
		return 0, err
	}
	select {
	case received := <-stops:
		return 128 + int(received.(unix.Signal)), nil
	default:
	}
	runs := p.runs()
	codes, errs := make([]int, len(runs)), make([]error, len(runs))
	var running sync.WaitGroup
	failed := make(chan struct{}, len(runs))
	for i, run := range runs {
		running.Go(func() {
			if codes[i], errs[i] = run(); errs[i] != nil {
				failed <- struct{}{}
			}
		})
	}
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()
	stopOnFailure(failed, done)
	return cmp.Or(codes...), errors.Join(errs...)
}

// stopOnFailure returns once all is done. After a failure, it has the rest stopped as a user would.
func stopOnFailure(failed, done <-chan struct{}) {
	select {
	case <-done:
		return
	case <-failed:
	}
	// A run that had not begun to catch signals needs another. Unlike SIGINT, a second SIGTERM hurries nothing.
	const interval = 200 * time.Millisecond
	for {
		select {
		case <-done:
			return
		case <-time.After(interval):
			_ = unix.Kill(os.Getpid(), unix.SIGTERM)
		}
	}
}

// runs returns what runs each lone pod, and the workloads of each namespace, to their end.
func (p *Plan) runs() (runs []func() (int, error)) {
	for _, n := range p.namespaces {
		var requests []controller.Request
		for _, m := range n.members {
			switch c := m.change.(type) {
			case *workloadChange:
				if !m.isUser {
					requests = append(requests, c.request)
				}
			case *podChange:
				if !m.isUser {
					runs = append(runs, func() (int, error) { return p.request.RunPod(m.identity(), &c.saved) })
				}
			}
		}
		if requests != nil {
			runs = append(runs, func() (int, error) { return controller.RunAll(requests) })
		}
	}
	return runs
}

// pruneNow removes all that is to be pruned.
func (p *Plan) pruneNow() error {
	early, late := p.removals()
	_, err := removeAll(slices.Concat(early, late))
	for _, n := range p.namespaces {
		if err == nil && len(n.pruned) > 0 {
			err = p.store(n, func(r *record) { p.dropPruned(n, r) })
		}
	}
	return err
}

// forgetNewObjects takes out of each record the objects that a run in the foreground has added, so that it leaves no
// secret behind. It keeps those that something in the background may have come to use meanwhile.
func (p *Plan) forgetNewObjects() (errs error) {
	for _, n := range p.namespaces {
		err := p.store(n, func(r *record) {
			isNewcomer := func(e *entry) bool { return e.Member != nil && !n.holds(e) && n.record.find(e) == nil }
			if slices.ContainsFunc(r.Entries, isNewcomer) {
				return
			}
			for _, e := range n.objects {
				if e.Kind != claimKind && n.record.find(e) == nil {
					r.drop(e)
				}
			}
		})
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("namespace %s: %w", n.Namespace, err))
		}
	}
	return errs
}

// checkForeground refuses a member that is running already, since this process could not show or stop it.
func (p *Plan) checkForeground(m *member) {
	root := p.request.root()
	if w := findWorkload(root, m.identity()); w != nil && w.IsWanted() || findPod(root, m.identity()).Live {
		p.blame(m, errors.New("is running already; `podinit apply` or `podinit up -d` changes it, "+
			"`podinit logs -f` follows it, and `podinit down` removes it"))
	}
}
