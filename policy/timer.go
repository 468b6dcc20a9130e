package policy

import "slices"

type timer struct {
	fire func()
	at   Instant
	// order breaks ties, so that timers set for one instant fire as they were set.
	order uint64
	// slot is the timer's place in the heap, plus one; 0 when it is not set.
	slot int
}

func (t *timer) isSet() bool { return t.slot > 0 }

func (t *timer) before(u *timer) bool { return t.at < u.at || (t.at == u.at && t.order < u.order) }

// timers is a binary min-heap, so a step costs the same among many apps as few.
type timers struct {
	heap  []*timer
	count uint64
}

func (ts *timers) set(t *timer, at Instant) {
	ts.count++
	t.at, t.order = at, ts.count
	if !t.isSet() {
		ts.heap = append(ts.heap, t)
		t.slot = len(ts.heap)
	}
	ts.settle(t.slot - 1)
}

func (ts *timers) clear(t *timer) {
	if !t.isSet() {
		return
	}
	i, last := t.slot-1, len(ts.heap)-1
	ts.swap(i, last)
	ts.heap, t.slot = slices.Delete(ts.heap, last, last+1), 0
	if i < last {
		ts.settle(i)
	}
}

// takeDue removes and returns the earliest timer that is due, or nil.
func (ts *timers) takeDue(now Instant) *timer {
	if len(ts.heap) == 0 || ts.heap[0].at > now {
		return nil
	}
	t := ts.heap[0]
	ts.clear(t)
	return t
}

func (ts *timers) settle(i int) {
	for i > 0 && ts.heap[i].before(ts.heap[(i-1)/2]) {
		ts.swap(i, (i-1)/2)
		i = (i - 1) / 2
	}
	for {
		least := i
		for child := 2*i + 1; child <= 2*i+2 && child < len(ts.heap); child++ {
			if ts.heap[child].before(ts.heap[least]) {
				least = child
			}
		}
		if least == i {
			return
		}
		ts.swap(i, least)
		i = least
	}
}

func (ts *timers) swap(i, j int) {
	ts.heap[i], ts.heap[j] = ts.heap[j], ts.heap[i]
	ts.heap[i].slot, ts.heap[j].slot = i+1, j+1
}
