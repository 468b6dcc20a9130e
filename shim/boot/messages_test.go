package boot

import (
	"testing"
	"time"

	bootstrap "github.com/containerd/containerd/api/runtime/bootstrap/v1"
	task "github.com/containerd/containerd/api/runtime/task/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

func encode(t testing.TB, message proto.Message) []byte {
	t.Helper()
	text, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func sampleParams(t testing.TB) []byte {
	return encode(t, &bootstrap.BootstrapParams{
		InstanceID:             "id",
		Namespace:              "k8s.io",
		LogLevel:               bootstrap.LogLevel_LOG_LEVEL_DEBUG,
		ContainerdTtrpcAddress: "/events",
		ContainerdGrpcAddress:  "/main",
		Extensions:             []*bootstrap.Extension{{Value: &anypb.Any{TypeUrl: "options"}}},
		SocketDir:              new("/sockets"),
	})
}

func TestBootstrapParamsAreToldFromOptions(t *testing.T) {
	call := Call{ID: "id", Namespace: "k8s.io"}
	want := bootstrapParams{"id", "k8s.io", "/events", "/main", "/sockets"}
	options := encode(t, &anypb.Any{TypeUrl: "runtimeoptions.v1.Options", Value: []byte("k8s.io")})
	for _, call := range []Call{call, {}} {
		if got, ok := parseBootstrap(sampleParams(t), call); !ok || got != want {
			t.Errorf("got %+v, %v", got, ok)
		}
		for _, input := range [][]byte{nil, options, sampleParams(t)[:3]} {
			if got, ok := parseBootstrap(input, call); ok {
				t.Errorf("%q is taken for %+v", input, got)
			}
		}
	}
}

func TestContainerdReadsTheAnswers(t *testing.T) {
	var result bootstrap.BootstrapResult
	err := proto.Unmarshal(bootstrapResult("unix:///s"), &result)
	if err != nil || result.Version != 3 || result.Address != "unix:///s" || result.Protocol != "ttrpc" {
		t.Errorf("%v: %v", &result, err)
	}
	var response task.DeleteResponse
	at := time.Unix(1_800_000_000, 999_999_999)
	err = proto.Unmarshal(deleteResponse(4_000_000, 137, at), &response)
	if err != nil || response.Pid != 4_000_000 || response.ExitStatus != 137 || !response.ExitedAt.AsTime().Equal(at) {
		t.Errorf("%v: %v", &response, err)
	}
}

func FuzzBootstrapParams(f *testing.F) {
	f.Add(sampleParams(f))
	f.Fuzz(func(t *testing.T, input []byte) {
		got, ok := parseBootstrap(input, Call{ID: "id", Namespace: "k8s.io"})
		var want bootstrap.BootstrapParams
		if !ok || proto.Unmarshal(input, &want) != nil {
			return
		}
		if got.events != want.ContainerdTtrpcAddress || got.socketDir != want.GetSocketDir() {
			t.Errorf("got %+v of %v", got, &want)
		}
	})
}
