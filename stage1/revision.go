package stage1

import (
	"fmt"
	"os"
	"slices"

	"podinit/internal/link"
	"podinit/internal/logs"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
)

// A revision is one manifest of the pod, with all that PID 1 holds for it. It never changes once it is prepared.
type revision struct {
	number  int
	spec    *manifest.Pod
	runtime podRuntime
	// host is nil for a pod without isolation.
	host *oci.Host
	// outputs are by the app's name. An app has the same one in every revision.
	outputs  map[string]*logs.Output
	forwards []link.Forward
	// leases keep the images from being removed.
	leases []int
	// saved is as in link.Change.
	saved []byte
}

// A roster is the pod's apps under one revision, in the manifest's order. Any goroutine may read one.
type roster struct {
	*revision
	apps []*app
	// settled is closed once the apps before these have been retired.
	settled chan struct{}
}

func (r *roster) appNamed(name string) *app {
	if i := slices.IndexFunc(r.apps, func(a *app) bool { return a.spec.Name == name }); i >= 0 {
		return r.apps[i]
	}
	return nil
}

// newApp makes the loop's part of the app with that index in a revision.
func (l *loop) newApp(r *revision, index, number int) *app {
	spec := r.spec.Apps[index]
	a := &app{
		number:  number,
		pod:     r.spec,
		spec:    spec,
		runtime: r.runtime.app(index),
		extras:  l.extras,
		output:  r.outputs[spec.Name],
		events:  l.events,
	}
	if spec.Name == l.out.console.App {
		a.console = l.console
	}
	return a
}

// adopt puts a revision in force. The apps that it makes anew do not start until those that it drops are retired.
func (l *loop) adopt(order policy.Adopt) {
	former := l.roster.Load()
	next := &roster{revision: l.offered[order.Pod], settled: make(chan struct{})}
	var made []*app
	for i, number := range order.Numbers {
		a := l.numbered[number]
		if a == nil || a.runtime != next.runtime.app(i) {
			a = l.newApp(next.revision, i, number)
			a.settled = next.settled
			made = append(made, a)
		}
		next.apps = append(next.apps, a)
	}
	var dropped []*app
	for _, a := range former.apps {
		if !slices.Contains(next.apps, a) {
			dropped = append(dropped, a)
			delete(l.numbered, a.number)
		}
	}
	for _, a := range made {
		l.numbered[a.number] = a
		if before := former.appNamed(a.spec.Name); before != nil {
			a.runs = before.runs
		}
	}
	l.spec, l.apps = next.spec, next.apps
	l.roster.Store(next)
	go func() {
		<-former.settled
		next.settle(dropped, made)
	}()
}

// settle frees what the dropped apps held, and opens the sockets of the new ones. An app whose
// ports are as before keeps its sockets, so that no connection is refused.
func (r *roster) settle(dropped, made []*app) {
	defer close(r.settled)
	for _, old := range dropped {
		old.retire()
		if a := r.appNamed(old.spec.Name); a != nil && old.unready == nil && hasSameSockets(old.spec, a.spec) {
			a.sockets = old.sockets
		} else {
			closeFiles(old.sockets)
		}
	}
	r.runtime.adopt()
	for _, a := range made {
		if a.sockets == nil {
			a.sockets, a.unready = listen(a.spec.Ports)
		}
	}
}

// retire deletes the files of the last run of an app that is down, and frees its runtime.
func (a *app) retire() {
	a.handling.Lock()
	defer a.handling.Unlock()
	if r := a.current; r != nil {
		r.handlers.Wait()
		r.discardPrevious()
		r.instance.Close()
	}
	a.runtime.Retire()
}

func hasSameSockets(a, b *manifest.App) bool {
	activated := func(app *manifest.App) []manifest.Port {
		return slices.DeleteFunc(slices.Clone(app.Ports), func(p manifest.Port) bool { return !p.SocketActivated })
	}
	return slices.Equal(activated(a), activated(b))
}

func closeFiles(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// openOutputs gives each app of a revision its output, which is new unless one of the others has it.
func (l *loop) openOutputs(r *revision, logBytes int, others ...*revision) error {
	r.outputs = make(map[string]*logs.Output, len(r.spec.Apps))
	for i, app := range r.spec.Apps {
		for _, other := range others {
			if output := other.outputs[app.Name]; output != nil {
				r.outputs[app.Name] = output
			}
		}
		if r.outputs[app.Name] != nil {
			continue
		}
		output, err := l.out.addApp(i, app.Name, logBytes)
		if err != nil {
			return fmt.Errorf("app %q: %w", app.Name, err)
		}
		r.outputs[app.Name] = output
	}
	return nil
}
