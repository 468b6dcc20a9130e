package supervise

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/manifest"
	"podinit/manifest/container"
	"podinit/oci/internal/task"
)

// What container engines say of a bundle in its annotations.
const (
	containerdType      = "io.kubernetes.cri.container-type"
	containerdName      = "io.kubernetes.cri.container-name"
	containerdPodName   = "io.kubernetes.cri.sandbox-name"
	podmanType          = "io.kubernetes.cri-o.ContainerType"
	podmanPod           = "io.kubernetes.cri-o.SandboxID"
	kubeletName         = "io.kubernetes.container.name"
	kubeletPodName      = "io.kubernetes.pod.name"
	imageStopSignalName = "org.opencontainers.image.stopSignal"
)

// isSandbox reports whether the container only holds a Pod's namespaces.
func isSandbox(spec *specs.Spec) bool {
	return spec.Annotations[containerdType] == "sandbox" || spec.Annotations[podmanType] == "sandbox"
}

func nameUnderCRI(spec *specs.Spec) string {
	return cmp.Or(spec.Annotations[containerdName], spec.Annotations[kubeletName])
}

func isUnderCRI(spec *specs.Spec) bool { return nameUnderCRI(spec) != "" }

// describeContainer gathers what the engine says of a container. It runs in the bundle's directory.
func describeContainer(id string, spec *specs.Spec) (c container.Container, err error) {
	const shortLength = 12
	shortID := id[:min(len(id), shortLength)]
	hostname := spec.Hostname
	for _, variable := range spec.Process.Env {
		if value, found := strings.CutPrefix(variable, "HOSTNAME="); found {
			hostname = cmp.Or(hostname, value)
		}
	}
	annotations := spec.Annotations
	c = container.Container{
		Command: spec.Process.Args,
		Name:    nameUnderCRI(spec),
		PodName: cmp.Or(annotations[containerdPodName], annotations[kubeletPodName], hostname, shortID),
	}
	c.Environment = func(name string) (string, bool) { return task.LookupEnv(spec.Process.Env, name) }
	if signal := annotations[imageStopSignalName]; signal != "" {
		if c.StopSignal, err = manifest.ParseSignal(signal); err != nil {
			return c, fmt.Errorf("the annotation %s: %w", imageStopSignalName, err)
		}
	}
	if c.Name != "" || annotations[podmanPod] == "" {
		return c, nil
	}
	name := nameInPodmansStore(id)
	if name == "" {
		return c, errors.New("podinit/spec applies to the containers of a pod by name, and this one's is unknown; " +
			"give it as the annotation " + kubeletName)
	}
	// `podman kube play` calls it POD-NAME, and a pod's hostname is its name unless it sets another.
	ownName, cut := strings.CutPrefix(name, hostname+"-")
	c.Name, c.Prefixed = ownName, !cut
	return c, nil
}

// nameInPodmansStore returns a container's name, or "". podman puts no name in a bundle,
// but keeps the bundle two levels below its list of containers.
func nameInPodmansStore(id string) string {
	for _, list := range []string{"../../containers.json", "../../volatile-containers.json"} {
		var containers []struct {
			ID    string
			Names []string
		}
		if text, err := os.ReadFile(list); err != nil || json.Unmarshal(text, &containers) != nil {
			continue
		}
		for _, listed := range containers {
			if listed.ID == id && len(listed.Names) > 0 {
				return listed.Names[0]
			}
		}
	}
	return ""
}

// terminationLogOf follows a Pod's terminationMessagePath, by where the kubelet keeps that file.
func terminationLogOf(spec *specs.Spec, name string) string {
	for _, mount := range spec.Mounts {
		if name != "" && strings.HasSuffix(path.Dir(mount.Source), "/containers/"+name) &&
			path.Base(path.Join(mount.Source, "../../../..")) == "pods" {
			return mount.Destination
		}
	}
	return DefaultTerminationLog
}
