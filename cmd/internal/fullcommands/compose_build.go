package fullcommands

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"podinit/cmd/internal/commands"
	"podinit/image"
	"podinit/internal/document"
	"podinit/manifest/compose"
)

// podinit builds no images. This file has another program do so for a Compose service, and imports the result.

// buildImages builds the images that are not stored, or with --build all of them.
func buildImages(s *commands.Session, r *commands.ApplyRequest, project *compose.Project) error {
	f, builder := &document.Findings{}, sync.OnceValue(findBuilder)
	var wanted []compose.Build
	for _, b := range project.Builds {
		isStored := isStored(s, b.Image)
		isRepeat := slices.ContainsFunc(wanted, func(other compose.Build) bool { return other.Image == b.Image })
		switch {
		case isRepeat || s.Resolver(r.Images).Maps(b.Image) || isStored && !b.Always && !r.Manifest.Build:
		case r.DryRun:
			s.Report.Warnf("image %s would be built; a dry run does not", b.Image)
			b.AllowAbsence()
		case builder() != "":
			wanted = append(wanted, b)
		case isStored:
			s.Report.Warnf("image %s is used as it is stored, since no docker, podman or buildah is here to build it", b.Image)
		case !b.MayPull:
			f.Errorf(b.At, "image %[1]s is not stored, and no working docker, podman or buildah is here to build it; "+
				"install one, or build it elsewhere with `docker build --tag %[1]s` and bring it over with "+
				"`docker save %[1]s | podinit image import -`", b.Image)
		}
	}
	if err := f.Err(); err != nil {
		return err
	}
	for _, b := range wanted {
		s.Report.Infof("building %s with %s", b.Image, builder())
		if err := buildAndImport(s, builder(), &b); err != nil {
			f.Errorf(b.At, "%v", err)
			break
		}
	}
	return f.Err()
}

func isStored(s *commands.Session, name string) bool {
	store, err := image.Open(s.Root().Path, image.Options{})
	if err != nil {
		return false
	}
	held, err := store.Find(name)
	if err == nil {
		image.Release(held.Lease)
	}
	return err == nil
}

// findBuilder returns the first that works, or "". Docker's command is often there without its daemon.
func findBuilder() string {
	for _, name := range []string{"docker", "podman", "buildah"} {
		if exec.Command(name, "version").Run() == nil {
			return name
		}
	}
	return ""
}

func buildAndImport(s *commands.Session, builder string, b *compose.Build) error {
	run := func(input string, argv ...string) error {
		cmd := exec.Command(argv[0], argv[1:]...)
		// Only docker knows no other format than its own, which alone keeps a HEALTHCHECK.
		cmd.Env = slices.Concat(os.Environ(), []string{"BUILDAH_FORMAT=docker"}, b.Env)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), s.Stderr, s.Stderr
		return cmd.Run()
	}
	if err := run(b.Input, slices.Concat([]string{builder, "build", "--tag=" + b.Image}, b.Args)...); err != nil {
		return fmt.Errorf("%s could not build %s: %w", builder, b.Image, err)
	}
	// /tmp may be in memory.
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "podinit-build-")
	if err != nil {
		return err
	}
	archive := filepath.Join(dir, "image.tar")
	save := []string{builder, "save", "--output", archive, b.Image}
	if builder == "buildah" {
		save = []string{builder, "push", b.Image, "docker-archive:" + archive}
	}
	// Without root, an import needs a user namespace, and a builder must not be run in that.
	load := []string{"/proc/self/exe", "image", "import", "--root", s.Root().Path, "--name", b.Image, archive}
	if config := s.ConfigFile(); config != "" {
		load = append(load, "--config", config)
	}
	if err = run("", save...); err == nil {
		err = run("", load...)
	}
	if err != nil {
		err = fmt.Errorf("import %s from %s: %w", b.Image, builder, err)
	}
	return errors.Join(err, os.RemoveAll(dir))
}
