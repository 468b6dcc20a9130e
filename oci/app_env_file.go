package oci

import (
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"podinit/internal/envfile"
	"podinit/manifest"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/thread"
)

// ReadEnvFile reads a file from the volume that the app has at that path, or else from the host. No link that an app
// has made can lead it out of a volume.
func (a *App) ReadEnvFile(name string) ([]byte, error) {
	volume, inside := a.volumeOf(name)
	var dir mount.Handle
	var err error
	if volume != nil && volume.HostPath == nil {
		dir, err = mount.Open(a.pod.volumes[volume.Name])
	} else {
		err = thread.OnOwn(func() (err error) {
			dir, inside, err = a.pod.openOnHost(volume, inside)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadFile(path.Join("/", inside), envfile.MaxBytes)
}

// volumeOf finds the volume that holds an `envFile`, and the path from there. A file of the host may lie in one too.
func (a *App) volumeOf(name string) (volume *manifest.Volume, inside string) {
	if i, inside := a.spec.MountOf(name); i >= 0 {
		m := a.spec.VolumeMounts[i]
		return a.pod.volume(m.Name), path.Join(m.SubPath, inside)
	}
	for i, v := range a.pod.spec.Volumes {
		if _, writable := a.pod.spec.Mounts(v.Name); v.HostPath == nil || !writable {
			continue
		}
		for _, top := range []string{v.HostPath.Path, a.pod.host.View.RealPaths[v.Name]} {
			if isInside(name, top) {
				return &a.pod.spec.Volumes[i], strings.TrimPrefix(name, top)
			}
		}
	}
	return nil, name
}

// openOnHost opens the directory from which a path of a hostPath volume, or with none of the host, is to be resolved.
// The calling thread must be one that is thrown away.
func (p *Pod) openOnHost(volume *manifest.Volume, inside string) (dir mount.Handle, name string, err error) {
	if err := p.host.View.enter(); err != nil {
		return 0, "", err
	}
	top := "/"
	if volume != nil {
		top, err = securejoin.SecureJoin("/", volume.HostPath.Path)
		if err == nil {
			err = p.checkNotRedirected(volume, top)
		}
		if err != nil {
			return 0, "", err
		}
	}
	if inside == "" {
		// The volume is the file itself.
		top, inside = "/", top
	}
	dir, err = mount.Open(top)
	return dir, inside, err
}

// Inherited finds nothing, since an isolated app has none of podinit's environment.
func (*App) Inherited(string) (value string, set bool) { return "", false }

// HasProcesses reports whether any process of the app is alive.
func (a *App) HasProcesses() bool { return a.members.Any() }
