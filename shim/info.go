package shim

import (
	"encoding/json"

	"github.com/containerd/containerd/api/types"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"podinit/oci/runc"
	"podinit/shim/boot"
)

// featuresType is containerd's name for the JSON of an OCI runtime's features.
const featuresType = "types.containerd.io/opencontainers/runtime-spec/1/features/Features"

// Info returns the answer to -info. Without the features in it, CRI offers
// neither user namespaces nor recursive read-only mounts for this runtime.
func (Server) Info(version string) ([]byte, error) {
	features, err := json.Marshal(runc.Bundles{}.Features(version))
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&types.RuntimeInfo{
		Name:     boot.RuntimeType,
		Version:  &types.RuntimeVersion{Version: version},
		Features: &anypb.Any{TypeUrl: featuresType, Value: features},
	})
}
