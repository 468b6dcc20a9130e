package unisolated

import (
	"os"

	"podinit/manifest"
)

// NewApp prepares an app of the pod's manifest, or of a later one.
func (p *Pod) NewApp(pod *manifest.Pod, spec *manifest.App) *App {
	if p.messages == p.dir {
		p.messages, p.removeMessages = messageDir(pod, p.dir)
	}
	app := &App{pod: p, podSpec: pod, spec: spec, message: newMessageFile(p.messages)}
	app.AddEnv(messageVariable + "=" + app.message.name)
	return app
}

// Close removes the termination file of an app that will never run again.
func (a *App) Close() {
	if a.message.file != nil {
		_ = os.Remove(a.message.name)
		_ = a.message.file.Close()
	}
}
