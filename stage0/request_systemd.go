package stage0

import (
	"golang.org/x/sys/unix"

	"podinit/internal/systemd"
	"podinit/stage0/pods"
)

// notifyWhenReady tells systemd when the pod is ready, and its state at each change, if systemd has asked to be told.
func notifyWhenReady(root, name string) {
	if !systemd.Listening() {
		return
	}
	go func() {
		pod := pods.Find(root, name)
		if !pod.Exists() {
			return
		}
		// Asking a Pod changes it, so each question has its own.
		go pods.Find(root, name).FollowHeadline(func(line string) { systemd.Status("pod " + name + ": " + line) })
		if latest, err := pod.Wait("", "ready", 0); err == nil && latest.Status.Ready() {
			systemd.Ready()
		}
	}()
}

// readyNotifier tells systemd of a pod that has no socket to ask. It is nil unless systemd listens.
func readyNotifier(name string) func() {
	if !systemd.Listening() {
		return nil
	}
	return func() {
		systemd.Status("pod " + name + " has started")
		systemd.Ready()
	}
}

// End turns the exit code of the pod or workload into podinit's own, and tells systemd of a success.
func (r *Run) End(code int) int {
	if r.isCleanStop(code) {
		code = 0
	}
	if code != 0 && systemd.Listening() {
		// A failed unit goes on showing this.
		if why, err := pods.Find(r.Root.Path, r.name).Why(); err == nil {
			systemd.Status(why)
		}
	}
	// A pod that succeeds before it is ever ready counts as started.
	if code == 0 && systemd.Listening() {
		systemd.Ready()
	}
	return code
}

// isCleanStop reports whether this is a service's main process, and its app died of the
// TERM with which systemd or `podinit stop` stopped it. That code would leave the service failed.
func (r *Run) isCleanStop(code int) bool {
	if code != 128+int(unix.SIGTERM) || !systemd.Booted() {
		return false
	}
	isMain, stopping := systemd.ServiceState()
	if stopping || !isMain {
		return stopping
	}
	pod, err := pods.Find(r.Root.Path, r.name).Status()
	return err == nil && pod.Status.StopRequested
}
