package workload

import (
	"maps"
	"slices"
	"time"

	"podinit/manifest"
)

// Compose is what is remembered of a Compose service. A pod's Index is its replica's number, from 1.
//
// A container is restarted within its pod, as its `restart` says. So a pod that ends with a result of its own is a
// container that has exited, and it is not replaced.
type Compose struct {
	// Upkeep has the pods that were lost, or could not be set up. They are replaced.
	Upkeep
	// Exits are by replica.
	Exits map[int]ContainerExit `json:"exits,omitempty"`
}

// ContainerExit is the end of a container.
type ContainerExit struct {
	Revision string `json:"revision"`
	Code     int    `json:"code"`
	Text     string `json:"text,omitempty"`
}

// Exited takes note of a container that has ended for good.
func (c *Compose) Exited(pod Pod, code int, text string) {
	if c.Exits == nil {
		c.Exits = map[int]ContainerExit{}
	}
	c.Exits[pod.Index] = ContainerExit{Revision: pod.Revision, Code: code, Text: text}
}

// A replica is one step's view of the pods that have one number.
type replica struct {
	number int
	// updated is of the wanted revision, and outdated of an earlier one. Neither is stopping.
	updated  *Pod
	outdated []Pod
	all      []Pod
}

func replicasOf(count int, update string, pods []Pod) (replicas []replica, surplus []Pod) {
	replicas = make([]replica, count)
	for i := range replicas {
		replicas[i].number = i + 1
	}
	for _, pod := range oldestFirst(pods) {
		if pod.Index < 1 || pod.Index > count {
			surplus = append(surplus, pod)
			continue
		}
		r := &replicas[pod.Index-1]
		r.all = append(r.all, pod)
		switch {
		case pod.Stopping:
		case pod.Revision == update:
			r.updated = &pod
		default:
			r.outdated = append(r.outdated, pod)
		}
	}
	return replicas, surplus
}

// Step says what to do next. update is the revision that is wanted. sharesFiles reports whether a revision's
// containers have the same files as update's, so that two of one number must never run together.
func (c *Compose) Step(
	spec *manifest.ComposeSpec, update string, sharesFiles func(revision string) bool, pods []Pod, now time.Time,
) Plan {
	maps.DeleteFunc(c.Exits, func(number int, e ContainerExit) bool { return number > spec.Replicas || e.Revision != update })
	maps.DeleteFunc(c.Failures, func(number int, f *Failure) bool {
		return number > spec.Replicas || f.Revision != update
	})
	var plan Plan
	stop := func(pods ...Pod) {
		for _, pod := range pods {
			if !pod.Stopping {
				plan.Stop = append(plan.Stop, pod.Name)
			}
		}
	}
	delay := spec.DelaySeconds.Duration()
	isProven := func(pod *Pod) bool { return pod != nil && hasServed(*pod, provingTime(*pod, delay), now) }
	mayOverlap := func(r *replica) bool {
		return spec.StartFirst && !slices.ContainsFunc(r.all, func(pod Pod) bool { return sharesFiles(pod.Revision) })
	}
	replicas, surplus := replicasOf(spec.Replicas, update, pods)
	stop(surplus...)

	// A replica whose turn has come takes up room until its new container has proved itself.
	room, waiting := spec.Parallelism, []*replica{}
	for i := range replicas {
		r := &replicas[i]
		serving := slices.IndexFunc(r.outdated, func(pod Pod) bool { return pod.Ready })
		exit, hasExited := c.Exits[r.number]
		isDone := isProven(r.updated) || hasExited && exit.Code == 0
		for j, pod := range r.outdated {
			// Nothing is lost with one that does not serve.
			if j != serving || isDone {
				stop(pod)
			}
		}
		switch {
		case isDone:
		case r.updated != nil || hasExited:
			room--
		case serving >= 0:
			r.outdated = r.outdated[serving : serving+1]
			waiting = append(waiting, r)
		default:
			room--
			if len(r.all) == 0 || mayOverlap(r) {
				c.start(&plan, update, r.number, now)
			}
		}
	}
	for _, r := range waiting {
		switch {
		case spec.Parallelism > 0 && room <= 0:
		case mayOverlap(r):
			c.start(&plan, update, r.number, now)
		case !spec.StartFirst || sharesFiles(r.outdated[0].Revision):
			stop(r.outdated...)
		}
		room--
	}
	if slices.ContainsFunc(pods, func(pod Pod) bool { return pod.Revision != update }) {
		plan.wakeWhenServed(pods, delay, now)
	}
	status := c.Status(spec, update, pods)
	c.track(&plan, goal{revision: update, replicas: spec.Replicas}, status.Ready+status.Updated, status.Complete, now)
	return plan
}

// ComposeStatus counts a Compose service's containers.
type ComposeStatus struct {
	ObservedGeneration int `json:"observedGeneration"`
	Replicas           int `json:"replicas"`
	Updated            int `json:"updatedReplicas"`
	Ready              int `json:"readyReplicas"`
	Succeeded          int `json:"succeeded"`
	Failed             int `json:"failed"`

	// Complete is set if every replica is updated, and is ready or has succeeded. Ended is set if all have exited.
	Complete bool `json:"-"`
	Ended    bool `json:"-"`
}

// Status counts the pods and the exits. It follows a Step.
func (c *Compose) Status(spec *manifest.ComposeSpec, update string, pods []Pod) ComposeStatus {
	s := ComposeStatus{Replicas: len(pods)}
	for _, pod := range pods {
		s.Updated += oneIf(!pod.Stopping && pod.Revision == update)
		s.Ready += oneIf(!pod.Stopping && pod.Ready)
	}
	for _, exit := range c.Exits {
		s.Succeeded += oneIf(exit.Code == 0)
		s.Failed += oneIf(exit.Code != 0)
	}
	s.Complete = s.Updated == len(pods) && s.Ready == len(pods) && s.Ready+s.Succeeded == spec.Replicas
	s.Ended = len(pods) == 0 && spec.Replicas > 0 && len(c.Exits) == spec.Replicas
	return s
}
