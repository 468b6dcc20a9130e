package controller

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"podinit/internal/systemd"
	"podinit/manifest"
)

// An attachedWorkload is one that is to run in the foreground.
type attachedWorkload struct {
	dir     store
	change  *Change
	options runOptions
}

// RunAll is Run for several workloads of one namespace, all in the foreground of this process. It returns when all
// have ended, with the first exit code that is not 0. SIGTERM and SIGINT stop them all, dependants first.
func RunAll(requests []Request) (code int, err error) {
	byWorkload := map[*manifest.Workload]attachedWorkload{}
	var specs []*manifest.Workload
	var releases []func()
	release := func() {
		for _, release := range releases {
			release()
		}
	}
	defer release()
	isReady := allReady(len(requests))
	for i := range requests {
		w, release, err := requests[i].prepareAttached()
		if err != nil {
			return 0, fmt.Errorf("%s: %w", requests[i].Sample.Workload(), err)
		}
		if systemd.Listening() {
			w.options.Changed = whenStarted(w.change.Workload, isReady)
		}
		releases, specs = append(releases, release), append(specs, w.change.Workload)
		byWorkload[w.change.Workload] = w
	}
	var all []attachedWorkload
	for _, spec := range slices.Concat(manifest.InDependencyOrder(specs)...) {
		all = append(all, byWorkload[spec])
	}
	return runAttached(all, release)
}

// prepareAttached checks a request and finds its images, which stay leased until release is called.
func (r *Request) prepareAttached() (w attachedWorkload, release func(), err error) {
	settings, err := r.runSettings()
	if err != nil {
		return w, nil, err
	}
	running, err := r.findWithController()
	if err == nil && running != nil && !running.Ended() {
		err = errNameInUse(running.Name)
	}
	if err != nil {
		return w, nil, err
	}
	operator, err := r.readSettings(&settings)
	if err != nil {
		return w, nil, err
	}
	if w.dir.root, err = filepath.Abs(r.Root.Path); err != nil {
		return w, nil, err
	}
	if w.dir.name, err = Locate(w.dir.root, r.Sample.Workload().Identity()); err != nil {
		return w, nil, err
	}
	w.options = runOptions{Stdout: r.Stdout, Stderr: os.Stderr, LogFormat: r.LogFormat, Quiet: r.Quiet}
	w.change, release, err = r.prepareChange(settings, &operator)
	return w, release, err
}

// allReady returns what tells systemd that the service has started, once it has been called that many times.
func allReady(workloads int) func() {
	var ready atomic.Int64
	return func() {
		if ready.Add(1) == int64(workloads) {
			systemd.Ready()
		}
	}
}

// whenStarted returns a Changed that calls started once: at once for a workload
// that runs to completion, and for any other when it is available or has ended.
func whenStarted(w *manifest.Workload, started func()) func(*Report) {
	once := sync.OnceFunc(started)
	return func(r *Report) {
		if r.Settled || r.ExitCode != nil && *r.ExitCode == 0 || traitsOf(w).runsToCompletion {
			once()
		}
	}
}

// runAttached creates the workloads in turn and runs them in this process, until all have ended. It calls begun
// once all answer, and returns the first exit code that is not 0. If one cannot be created, the others are stopped.
func runAttached(all []attachedWorkload, begun func()) (code int, err error) {
	signals, stopSignals := catchSignals()
	defer stopSignals()
	g, done := newGroup(nil), make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case received := <-signals:
				g.signalled(received)
			case <-done:
				return
			}
		}
	}()
	codes := make([]int, len(all))
	var running sync.WaitGroup
	for i, w := range all {
		var c *controller
		if c, err = g.openAttached(w); err != nil {
			g.signalled(unix.SIGTERM)
			break
		}
		running.Go(func() {
			defer c.release()
			codes[i] = *c.run().ExitCode
			// It stays in the group, where its dependants find its end even if its directory is removed.
			g.wakeDependants(c.name)
		})
	}
	if err == nil {
		begun()
	}
	running.Wait()
	return cmp.Or(codes...), err
}

func (g *group) openAttached(w attachedWorkload) (*controller, error) {
	c, err := g.claim(w.dir, w.options)
	if err != nil {
		return nil, err
	}
	if _, err := c.open(w.change); err != nil {
		g.remove(c)
		c.release()
		return nil, err
	}
	return c, nil
}
