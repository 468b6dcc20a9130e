package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	godigest "github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"podinit/image"
	"podinit/image/internal/stream"
)

// A document is an index or a manifest, of OCI's or Docker's.
type document struct {
	SchemaVersion int
	Manifests     []ocispec.Descriptor
	Config        *ocispec.Descriptor
	Layers        []ocispec.Descriptor
}

// A configuration is the fields that we read of an image's. OCI's own type would refuse
// an image for a time that is written oddly.
type configuration struct {
	ocispec.Platform
	Created string
	Config  image.Process
	RootFS  struct {
		DiffIDs []godigest.Digest `json:"diff_ids"`
	}
}

func platformName(p ocispec.Platform) string {
	return strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/")
}

func hostPlatform() ocispec.Platform {
	return ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}
}

// rank is higher for a better fit on host, and 0 for none.
func rank(p *ocispec.Platform, host ocispec.Platform) int {
	if p == nil {
		return 1
	}
	if p.OS != host.OS || p.Architecture != host.Architecture {
		return 0
	}
	// Worst first. A variant above the baseline may need a newer processor.
	variants := []string{"v1", "v8", ""}
	if p.Architecture == "arm" {
		variants = []string{"v5", "v6", "", "v7"}
	}
	return 3 + slices.Index(variants, p.Variant)
}

func choosePlatform(manifests []ocispec.Descriptor, host ocispec.Platform) (ocispec.Descriptor, error) {
	var best ocispec.Descriptor
	var offered []string
	bestRank := 0
	for _, m := range manifests {
		if fit := rank(m.Platform, host); fit > bestRank {
			best, bestRank = m, fit
		} else if m.Platform != nil && !isAttestation(m) {
			offered = append(offered, platformName(*m.Platform))
		}
	}
	if bestRank == 0 {
		others := strings.Join(offered, ", ")
		return best, fmt.Errorf("it has no image for %s, only for %.300q", platformName(host), others)
	}
	return best, nil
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
			return nil, errors.New(
				"it has a Docker schema 1 manifest, which is obsolete; push it again with a current tool",
			)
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

func parseConfiguration(content []byte, layers int) (*configuration, error) {
	var config configuration
	switch err := json.Unmarshal(content, &config); {
	case err != nil:
		return nil, fmt.Errorf("read its configuration: %w", err)
	case config.OS != "" && config.OS != "linux":
		return nil, fmt.Errorf("it is for %.50q, not Linux", config.OS)
	case len(config.RootFS.DiffIDs) != layers:
		return nil, fmt.Errorf(
			"its manifest lists %d layers but its configuration %d",
			layers,
			len(config.RootFS.DiffIDs),
		)
	case layers > image.MaxLayers:
		return nil, fmt.Errorf("it has %d layers, and at most %d can be stacked", layers, image.MaxLayers)
	}
	for _, id := range config.RootFS.DiffIDs {
		if err := stream.CheckDigest(id); err != nil {
			return nil, err
		}
	}
	return &config, nil
}
