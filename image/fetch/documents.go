package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/containerd/platforms"
	godigest "github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"podinit/image/internal/stream"
)

// A document is an index or a manifest, of OCI's or Docker's.
type document struct {
	SchemaVersion int
	Manifests     []ocispec.Descriptor
	Config        *ocispec.Descriptor
	Layers        []ocispec.Descriptor
}

func platformName(p ocispec.Platform) string {
	return strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/")
}

func hostPlatform() ocispec.Platform { return platforms.DefaultSpec() }

// choosePlatform returns the entry that containerd would take. If there is none, it settles for one with the host's
// architecture and another variant, which may need a newer processor, and then for one that names no platform.
func choosePlatform(manifests []ocispec.Descriptor, host ocispec.Platform) (ocispec.Descriptor, error) {
	runnable := platforms.Only(host)
	var best, otherVariant, unnamed *ocispec.Descriptor
	var offered []string
	for _, m := range manifests {
		switch {
		case m.Platform == nil:
			unnamed = cmp.Or(unnamed, &m)
		case runnable.Match(*m.Platform):
			if best == nil || runnable.Less(*m.Platform, *best.Platform) {
				best = &m
			}
		case m.Platform.OS == host.OS && platforms.Normalize(*m.Platform).Architecture == host.Architecture:
			otherVariant = cmp.Or(otherVariant, &m)
		case !isAttestation(m):
			offered = append(offered, platformName(*m.Platform))
		}
	}
	if chosen := cmp.Or(best, otherVariant, unnamed); chosen != nil {
		return *chosen, nil
	}
	others := strings.Join(offered, ", ")
	return ocispec.Descriptor{}, fmt.Errorf("it has no image for %s, only for %.300q", platformName(host), others)
}

func isAttestation(d ocispec.Descriptor) bool { return d.Platform != nil && d.Platform.OS == "unknown" }

// A blobSource is a registry's repository or an OCI layout. It checks digests.
type blobSource interface {
	Manifest(context.Context, godigest.Digest) ([]byte, error)
	Config(context.Context, godigest.Digest) ([]byte, error)
}

// findManifest follows indexes to the manifest for this machine.
func findManifest(ctx context.Context, source blobSource, content []byte) (*document, error) {
	const maxNesting = 8
	for range maxNesting {
		var doc document
		switch err := json.Unmarshal(content, &doc); {
		case err != nil:
			return nil, fmt.Errorf("read its manifest: %w", err)
		case doc.SchemaVersion == 1:
			return nil, errors.New("it has a Docker schema 1 manifest, which is obsolete; " +
				"push it again with a current tool")
		case doc.Config != nil:
			return &doc, doc.checkManifest()
		case len(doc.Manifests) == 0:
			return nil, errors.New("its manifest describes no image")
		}
		chosen, err := choosePlatform(doc.Manifests, hostPlatform())
		if err == nil {
			err = stream.CheckDigest(chosen.Digest)
		}
		if err == nil {
			content, err = source.Manifest(ctx, chosen.Digest)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("its indexes are nested more than %d deep", maxNesting)
}

func (doc *document) checkManifest() error {
	switch doc.Config.MediaType {
	case "application/vnd.oci.image.config.v1+json",
		"application/vnd.docker.container.image.v1+json",
		"application/octet-stream",
		"":
	default:
		return fmt.Errorf("it is not a container image but an artifact of type %.100q", doc.Config.MediaType)
	}
	for _, l := range doc.Layers {
		if err := stream.CheckDigest(l.Digest); err != nil {
			return err
		}
		if strings.HasSuffix(l.MediaType, "+encrypted") {
			return errors.New("its layers are encrypted, which is not supported")
		}
	}
	return stream.CheckDigest(doc.Config.Digest)
}
