package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"podinit/image/internal/stream"
)

// These types are the few fields that we read of OCI's and Docker's documents.

type descriptor struct {
	MediaType   string
	Digest      stream.Digest
	Size        int64
	Platform    *platform
	Annotations map[string]string
}

// A document is an index or a manifest.
type document struct {
	SchemaVersion int
	Manifests     []descriptor
	Config        *descriptor
	Layers        []descriptor
}

type configuration struct {
	platform
	Created string
	Config  process
	RootFS  struct {
		DiffIDs []stream.Digest `json:"diff_ids"`
	}
}

type platform struct{ OS, Architecture, Variant string }

func (p platform) String() string {
	return strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/")
}

func hostPlatform() platform { return platform{OS: "linux", Architecture: runtime.GOARCH} }

// rank is higher for a better fit on host, and 0 for none.
func (p *platform) rank(host platform) int {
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

func choosePlatform(manifests []descriptor, host platform) (descriptor, error) {
	var best descriptor
	var offered []string
	bestRank := 0
	for _, m := range manifests {
		if rank := m.Platform.rank(host); rank > bestRank {
			best, bestRank = m, rank
		} else if m.Platform != nil && !m.isAttestation() {
			offered = append(offered, m.Platform.String())
		}
	}
	if bestRank == 0 {
		return best, fmt.Errorf("it has no image for %s, only for %.300q", host, strings.Join(offered, ", "))
	}
	return best, nil
}

func (d descriptor) isAttestation() bool { return d.Platform != nil && d.Platform.OS == "unknown" }

// A blobSource is a registry's repository or an OCI layout. It checks digests.
type blobSource interface {
	Manifest(context.Context, stream.Digest) ([]byte, error)
	Config(context.Context, stream.Digest) ([]byte, error)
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
			err = chosen.Digest.Check()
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
		if err := l.Digest.Check(); err != nil {
			return err
		}
		if strings.HasSuffix(l.MediaType, "+encrypted") {
			return errors.New("its layers are encrypted, which is not supported")
		}
	}
	return doc.Config.Digest.Check()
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
	case layers > maxLayers:
		return nil, fmt.Errorf("it has %d layers, and at most %d can be stacked", layers, maxLayers)
	}
	for _, id := range config.RootFS.DiffIDs {
		if err := id.Check(); err != nil {
			return nil, err
		}
	}
	return &config, nil
}
