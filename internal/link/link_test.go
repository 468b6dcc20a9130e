package link

import (
	"testing"

	"podinit/manifest"
	"podinit/oci"
)

func TestWhichPodsNeedTheFullProgram(t *testing.T) {
	var http, https, grpc, tcp manifest.Probe
	http.HTTPGet = &manifest.HTTPGetAction{Scheme: "HTTP"}
	https.HTTPGet = &manifest.HTTPGetAction{Scheme: "HTTPS"}
	grpc.GRPC = &manifest.GRPCAction{}
	tcp.TCPSocket = &manifest.TCPSocketAction{}
	var hooked manifest.App
	hooked.Lifecycle.PreStop = &manifest.Hook{HTTPGet: https.HTTPGet}

	for want, app := range map[string]*manifest.App{
		"":               {StartupProbe: &tcp, LivenessProbe: &http},
		"a gRPC probe":   {StartupProbe: &grpc},
		"an HTTPS probe": {ReadinessProbe: &http, LivenessProbe: &https},
		"an HTTPS hook":  &hooked,
	} {
		pod := &manifest.Pod{Apps: []*manifest.App{{}, app}}
		if got := NeedsFull(pod, oci.Fast); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if NeedsFull(&manifest.Pod{Dialect: manifest.Appc}, oci.Fast) == "" {
		t.Error("the core would run an appc pod")
	}
	if NeedsFull(&manifest.Pod{}, oci.Libcontainer) == "" {
		t.Error("the core would run the libcontainer engine")
	}
}
