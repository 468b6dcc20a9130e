package controller

import (
	"errors"
	"sync"
	"time"
)

// A controller hands over to a successor when podinit has been upgraded, or its parent has died. It first
// comes to rest, so that the successor finds what it would after a kill, but for the connections, which go on.

// retireTimeout bounds the wait for the workloads' loops to come to rest.
const retireTimeout = 10 * time.Second

// handOver has the parent start a successor, and returns when this process's last connection has ended.
func (n *namespaceController) handOver() error {
	_ = n.listener.Close()
	if err := n.passClients(); err != nil {
		return err
	}
	if err := n.retireAll(); err != nil {
		// To exit ends the loop that is stuck, and the parent starts the successor.
		return err
	}
	n.retireNetwork()
	if err := n.startSuccessor(); err != nil {
		return err
	}
	// A client that was accepted just before the listeners closed counts only a moment later.
	time.Sleep(settleTime)
	n.limits.AwaitIdle()
	return nil
}

// retireAll ends every loop, and leaves the pods running.
func (n *namespaceController) retireAll() error {
	all := n.all()
	retired := make(chan struct{}, len(all))
	for _, c := range all {
		go func() {
			// A workload that has ended meanwhile comes through n.finished instead.
			if c.call(c.retire) && c.isRetired() {
				retired <- struct{}{}
			}
		}()
	}
	timeout := time.After(retireTimeout)
	for range all {
		select {
		case <-retired:
		case c := <-n.finished:
			c.release()
		case <-timeout:
			return errors.New("a workload's loop is stuck, so the handover drops the open connections")
		}
	}
	return nil
}

// startSuccessor asks the parent for a controller, or a new parent if that has died.
func (n *namespaceController) startSuccessor() error {
	defer n.parent.Close()
	select {
	case <-n.parent.Lost():
	default:
		return n.parent.Succeed()
	}
	link, err := n.startParent()
	if err != nil {
		return err
	}
	defer link.Close()
	if err := n.parent.CopyTo(link); err != nil {
		return err
	}
	return link.Succeed()
}

// retire stores the workload's progress and ends its loop. It accepts no more clients, and serves those that it has.
func (c *controller) retire() {
	c.step()
	if c.hasEnded() {
		return
	}
	close(c.retired)
	_ = c.listener.Close()
	c.lend(c.kind.retire())
	c.closeFiles()
}

func (c *controller) isRetired() bool {
	select {
	case <-c.retired:
		return true
	default:
		return false
	}
}

// workInProgress counts what a successor could not take over, such as a launch. Its zero value is ready for use.
type workInProgress struct {
	mu    sync.Mutex
	count int
	// paused, unless nil, is closed at the first moment without work. From then on no work begins.
	paused   chan struct{}
	isPaused bool
	// resumed is closed when that ends.
	resumed chan struct{}
}

// begin counts a piece of work, until end. It blocks during a pause, and so for ever after a handover.
func (w *workInProgress) begin() {
	for {
		resumed := w.add()
		if resumed == nil {
			return
		}
		<-resumed
	}
}

// tryBegin is begin, but reports false during a pause.
func (w *workInProgress) tryBegin() bool { return w.add() == nil }

func (w *workInProgress) add() (resumed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isPaused {
		return w.resumed
	}
	w.count++
	return nil
}

func (w *workInProgress) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count--
	w.pauseIfIdle()
}

// pause returns a channel that is closed once there is no work. New work goes on until then, so that a launch
// that is stuck holds up nothing but the handover.
func (w *workInProgress) pause() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.paused == nil {
		w.paused, w.resumed = make(chan struct{}), make(chan struct{})
	}
	w.pauseIfIdle()
	return w.paused
}

func (w *workInProgress) pauseIfIdle() {
	if w.paused != nil && w.count == 0 && !w.isPaused {
		w.isPaused = true
		close(w.paused)
	}
}

// resume ends a pause that has begun.
func (w *workInProgress) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.resumed)
	w.paused, w.resumed, w.isPaused = nil, nil, false
}
