package controller

import (
	"sync"
	"time"

	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/policy/workload"
)

// StopAll stops workloads of one namespace as a shutdown would: dependants first, and otherwise at once. It calls
// stopped with the result of each Stop, one call at a time. Like Stop it may execute podinit again, unless
// stage0.Host.Prepare has been called.
func StopAll(all []*Workload, grace *time.Duration, stopped func(*Workload, error)) {
	members := make([]workload.Member, len(all))
	ends := make([]chan struct{}, len(all))
	for i, w := range all {
		members[i], ends[i] = w.asMember(), make(chan struct{})
	}
	var reporting sync.Mutex
	var stopping sync.WaitGroup
	for i, earlier := range workload.StopOrder(members) {
		stopping.Go(func() {
			all[i].podsEnded = sync.OnceFunc(func() { close(ends[i]) })
			defer all[i].podsEnded()
			for _, j := range earlier {
				<-ends[j]
			}
			err := all[i].Stop(grace)
			reporting.Lock()
			defer reporting.Unlock()
			stopped(all[i], err)
		})
	}
	stopping.Wait()
}

func (w *Workload) asMember() workload.Member {
	if w.err != nil {
		return workload.Member{Name: w.Identity().Name}
	}
	var sample *manifest.Pod
	if template, _ := w.template(w.desired.current().Hash); template != nil {
		if revision, err := workloads.Compile(template); err == nil {
			sample = revision.Sample
		}
	}
	return memberOf(w.desired.Workload, sample)
}

// InStartOrder returns the workloads with each after those that it depends on, and otherwise as they are given.
func InStartOrder(all []*Workload) (ordered []*Workload) {
	left := map[manifest.Identity]*Workload{}
	for _, w := range all {
		left[w.Identity()] = w
	}
	var add func(id manifest.Identity)
	add = func(id manifest.Identity) {
		w := left[id]
		if w == nil {
			return
		}
		delete(left, id)
		if w.err == nil {
			for _, d := range w.desired.Workload.DependsOn {
				add(manifest.Identity{Namespace: id.Namespace, Name: d.Name})
			}
		}
		ordered = append(ordered, w)
	}
	for _, w := range all {
		add(w.Identity())
	}
	return ordered
}

// IsOutdated reports whether the workload is detached, and its controller of an earlier release. Resume replaces that.
func (w *Workload) IsOutdated() bool {
	return w.outdated && w.err == nil && !w.desired.Settings.Attached
}
