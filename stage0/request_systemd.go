package stage0

import (
	"golang.org/x/sys/unix"

	"podinit/internal/systemd"
	"podinit/stage0/pods"
)

// notifyWhenReady tells systemd when the pod is ready, if systemd has asked to be told.
func notifyWhenReady(root, name string) {
	if !systemd.Listening() {
		return
	}
	go func() {
		pod := pods.Find(root, name)
		if !pod.Exists() {
			return
		}
		systemd.Status("waiting for pod " + name + " to be ready")
		switch latest, err := pod.Wait("", "ready", 0); {
		case err != nil:
		case latest.Status.Ready():
			notifyReady(name)
		case latest.Status.Held:
			systemd.Status("pod " + name + " has failed, and is held: " + latest.Status.Message)
		}
	}()
}

func notifyReady(name string) {
	systemd.Status("pod " + name + " has started")
	systemd.Ready()
}

// readyNotifier tells systemd of a pod that has no socket to ask. It is nil unless systemd listens.
func readyNotifier(name string) func() {
	if !systemd.Listening() {
		return nil
	}
	return func() { notifyReady(name) }
}

// End turns the exit code of the pod or workload into podinit's own, and tells systemd of a success.
func (r *Run) End(code int) int {
	if r.isCleanStop(code) {
		code = 0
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
