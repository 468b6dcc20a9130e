package manifest

import (
	"bytes"
	"strings"
)

// TakeUID gives a pod that has just been loaded the UID of the running pod that it is to change. The
// downward API may have put its own, which is random, in variables, files and subPaths.
func (p *Pod) TakeUID(uid string) {
	own := p.UID
	p.UID = uid
	if own == "" {
		return
	}
	for _, app := range p.Apps {
		for i := range app.Env {
			app.Env[i].Value = Literal(strings.ReplaceAll(string(app.Env[i].Value), own, uid))
		}
		for i := range app.VolumeMounts {
			app.VolumeMounts[i].SubPath = strings.ReplaceAll(app.VolumeMounts[i].SubPath, own, uid)
		}
	}
	for _, volume := range p.Volumes {
		if volume.Files == nil {
			continue
		}
		for i := range volume.Files.Items {
			file := &volume.Files.Items[i]
			file.Content = bytes.ReplaceAll(file.Content, []byte(own), []byte(uid))
		}
	}
}
