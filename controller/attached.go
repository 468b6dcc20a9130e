package controller

import (
	"cmp"
	"sync"

	"golang.org/x/sys/unix"
)

// An attachedWorkload is one that is to run in the foreground.
type attachedWorkload struct {
	dir     store
	change  *Change
	options runOptions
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

// runController runs one workload in the foreground, and returns a report that has its exit code.
func runController(dir store, change *Change, options runOptions) (*Report, error) {
	code, err := runAttached([]attachedWorkload{{dir, change, options}}, options.Begun)
	return &Report{ExitCode: &code}, err
}
