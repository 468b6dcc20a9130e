package initramfs

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/filetree"
	"podinit/internal/filetree/tarfile"
	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/vm/delivery"
)

// Archive returns one of the offer's images as an archive for `image import`, with one layer. The file has no name.
func (p *Parcel) Archive(reference string) (*os.File, error) {
	from := p.images[reference]
	switch {
	case from == nil || len(from.Layers) == 0:
		return nil, fmt.Errorf("the machine wants the image %q, which this host does not have", reference)
	case from.AppcManifest != nil:
		return nil, fmt.Errorf("image %s is an ACI; send it with `podinit --host ADDRESS image import -`", reference)
	}
	archive, err := p.newScratchFile()
	if err != nil {
		return nil, err
	}
	if err = p.writeArchive(archive, from); err == nil {
		_, err = archive.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("image %s: %w", reference, err), archive.Close())
	}
	return archive, nil
}

func (p *Parcel) newScratchFile() (*os.File, error) {
	file, err := os.CreateTemp(p.builder.scratch, "")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// writeArchive writes the form of `docker save`.
func (p *Parcel) writeArchive(to io.Writer, from *manifest.Image) error {
	layer, err := p.newScratchFile()
	if err != nil {
		return err
	}
	defer func() { _ = layer.Close() }()
	if err := p.writeLayer(layer, from); err != nil {
		return err
	}
	const whole = 1 << 62
	digest, size, err := delivery.Digest(io.NewSectionReader(layer, 0, whole))
	if err != nil {
		return err
	}
	config, err := json.Marshal(configOf(from, p.architecture, "sha256:"+digest))
	out := tar.NewWriter(to)
	const table = `[{"Config": "config.json", "Layers": ["layer.tar"]}]`
	for _, file := range [][2]string{{"manifest.json", table}, {"config.json", string(config)}} {
		err = errors.Join(err, out.WriteHeader(&tar.Header{Name: file[0], Mode: 0o644, Size: int64(len(file[1]))}))
		_, _ = io.WriteString(out, file[1])
	}
	if err := errors.Join(err, out.WriteHeader(&tar.Header{Name: "layer.tar", Mode: 0o644, Size: size})); err != nil {
		return err
	}
	_, err = io.Copy(out, io.NewSectionReader(layer, 0, size))
	return errors.Join(err, out.Close())
}

func (p *Parcel) writeLayer(to io.Writer, from *manifest.Image) error {
	dir := from.Layers[0]
	if from.ID != "" {
		dir = filepath.Join(p.builder.scratch, "merged")
		defer func() { _ = remove.Tree(dir) }()
		if err := image.Flatten(from.Layers, dir); err != nil {
			return err
		}
	}
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	defer func() { _ = unix.Close(fd) }()
	files := tarfile.NewWriter(to, filetree.Top, func(message string) { p.builder.warn(errors.New(message)) })
	err = filetree.Reader{Root: filetree.Root{FD: fd}, Exact: true}.Read("/", files)
	return errors.Join(err, files.Close())
}

// An imageConfig is the part of an OCI image's configuration that podinit uses.
type imageConfig struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
	Config       struct {
		image.Process
		Healthcheck *healthCheck `json:",omitempty"`
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

// A healthCheck is in Docker's form, whose names differ only in case but for Test.
type healthCheck struct {
	Test []string
	manifest.HealthCheck
}

func configOf(from *manifest.Image, architecture, layer string) *imageConfig {
	c := &imageConfig{Architecture: architecture, OS: "linux"}
	c.RootFS.Type, c.RootFS.DiffIDs = "layers", []string{layer}
	c.Config.Process = image.Process{
		Entrypoint: from.Entrypoint,
		Cmd:        from.Cmd,
		Env:        from.Env,
		User:       from.User,
		WorkingDir: from.WorkingDir,
		StopSignal: from.StopSignal,
		Volumes:    map[string]struct{}{},
	}
	for _, path := range from.Volumes {
		c.Config.Volumes[path] = struct{}{}
	}
	if check := from.HealthCheck; check != nil {
		c.Config.Healthcheck = &healthCheck{append([]string{"CMD"}, check.Command...), *check}
	}
	return c
}
