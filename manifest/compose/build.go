package compose

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// A Build says how to make a service's image. docker, podman and buildah all take the same arguments.
type Build struct {
	Image string
	At    document.Place
	// Args follow `build --tag IMAGE`. Input is their standard input, for a Dockerfile that is written in place.
	Args  []string
	Input string
	// Env holds the secrets that Args name, as NAME=value.
	Env []string
	// Always is set by `pull_policy: build`. MayPull says that the image may be pulled if nothing can build it.
	Always, MayPull bool

	workload *manifest.Workload
}

// AllowAbsence has a dry run take the image for one that is yet to be fetched.
func (b *Build) AllowAbsence() {
	b.workload.Sample().Apps[0].ImagePullPolicy = manifest.PullIfNotPresent
}

func (s *service) readBuild(at document.Place, image string) {
	policy, context := s.at.Field("pull_policy").Text(), at.Field("context").Text()
	b := Build{
		Image:    image,
		At:       at,
		workload: s.w,
		Input:    at.Field("dockerfile_inline").Text(),
		Always:   policy == "build",
		MayPull:  s.at.Field("image").Written() && policy != "build" && policy != "never",
	}
	// A value is joined to its flag, so that none can be taken for a flag.
	add := func(flag, value string) {
		if value != "" {
			b.Args = append(b.Args, "--"+flag+"="+value)
		}
	}
	switch file := at.Field("dockerfile").Text(); {
	case b.Input != "":
		add("file", "-")
	case file == "Dockerfile":
		// podman and buildah then also find a Containerfile.
	case filepath.IsAbs(context) && !filepath.IsAbs(file):
		add("file", filepath.Join(context, file))
	default:
		add("file", file)
	}
	for _, names := range [][2]string{
		{"target", "target"}, {"network", "network"}, {"shm_size", "shm-size"}, {"no_cache", "no-cache"},
		{"pull", "pull"}, {"tags", "tag"}, {"cache_from", "cache-from"}, {"cache_to", "cache-to"}, {"ssh", "ssh"},
		{"args", "build-arg"}, {"labels", "label"}, {"additional_contexts", "build-context"},
	} {
		field := at.Field(names[0])
		add(names[1], field.Text())
		for _, item := range field.Items() {
			add(names[1], item.Text())
		}
		for _, e := range entries(field) {
			if e.at.Written() {
				add(names[1], e.key+"="+e.at.Text())
			}
		}
	}
	for _, host := range at.Field("extra_hosts").Items() {
		add("add-host", strings.Replace(host.Text(), "=", ":", 1))
	}
	for _, e := range entries(at.Field("ulimits")) {
		soft, hard := ulimit(e.at)
		add("ulimit", fmt.Sprintf("%s=%d:%d", e.key, soft, hard))
	}
	for i, grant := range at.Field("secrets").Items() {
		key := grant.Field("source").Text()
		declared := s.root.Field("secrets").Field(key)
		id := "id=" + filepath.Base(cmp.Or(grant.Field("target").Text(), key))
		if file := declared.Field("file"); file.Written() {
			add("secret", id+",src="+file.Text())
			continue
		}
		variable := fmt.Sprintf("PODINIT_BUILD_SECRET_%d", i)
		b.Env = append(b.Env, variable+"="+declared.Field("content").Text())
		add("secret", id+",env="+variable)
	}
	b.Args = append(b.Args, context)
	s.result.Builds = append(s.result.Builds, b)
}
