package fullcommands

import (
	"errors"

	"podinit/cmd/internal/commands"
	"podinit/image"
	"podinit/manifest/compose"
	"podinit/vm/initramfs"
)

// Initramfs packs a pod or an application, and its images, into an archive that boots it.
func (Commands) Initramfs(s *commands.Session, r *commands.InitramfsRequest) error {
	manifests, images, err := readToPack(s, &commands.ApplyRequest{Manifest: r.Manifest, Images: r.Images})
	if err != nil {
		return err
	}
	var network string
	if r.Manifest.NetworkGiven {
		network = r.Manifest.Network
	}
	return initramfs.Make(initramfs.Request{
		Out:           r.Out,
		Stdout:        s.Stdout,
		Settings:      r.Settings,
		Files:         r.Files,
		Init:          r.Init,
		KernelModules: r.KernelModules,
		RunFlags:      r.RunFlags,
		Network:       network,
		Manifests:     manifests,
		Images:        images,
		Warn:          s.Report.Warn,
	})
}

// readToPack reads the operands of a request that is for a machine, and builds the images of a Compose project.
// It may execute podinit again.
func readToPack(
	s *commands.Session, r *commands.ApplyRequest,
) (m initramfs.Manifests, images image.Resolver, err error) {
	// An absolute path is the machine's.
	r.Manifest.Options.SkipFiles = true
	if err := s.OpenStoreToPack(func() error { return onlyBuild(s, r) }); err != nil {
		return m, images, err
	}
	opts, optionsErr := s.ManifestOptions(&r.Manifest)
	operator, operatorErr := s.Operator()
	if err := errors.Join(optionsErr, operatorErr); err != nil {
		return m, images, err
	}
	opts.Warn = s.WarnOf
	images = s.Resolver(r.Images)
	images.Root, images.Options = s.Root().Path, operator.Images
	images.Options.Warn = s.Report.Warn
	m = initramfs.Manifests{Options: opts, Recursive: r.Manifest.Recursive}
	sources, isCompose, err := composeSources(s, r.Manifest.Files)
	if isCompose || err != nil {
		m.Sources = sources
		m.Compose = &compose.Options{Manifest: opts, Profiles: opts.Profiles, EnvFiles: r.Manifest.EnvFiles}
		// To Compose, --env-file gives the variables of the files, and not those of the containers.
		m.Compose.Manifest.Env, m.Compose.Manifest.Profiles = r.Manifest.Options.Env, nil
		return m, images, err
	}
	read, err := s.ReadManifests(&r.Manifest)
	m.Sources, m.Folders = read.Sources, read.Folders
	return m, images, err
}
