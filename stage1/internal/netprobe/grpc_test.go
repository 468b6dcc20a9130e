package netprobe_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"podinit/manifest"
)

func serveGRPC(t *testing.T, listener net.Listener, service healthpb.HealthServer) manifest.PortRef {
	server := grpc.NewServer()
	if service != nil {
		healthpb.RegisterHealthServer(server, service)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return portOf(listener)
}

func serveHealth(t *testing.T, listener net.Listener) (manifest.PortRef, *health.Server) {
	service := health.NewServer()
	return serveGRPC(t, listener, service), service
}

// failingHealth answers every check with the error that fail returns.
type failingHealth struct {
	healthpb.UnimplementedHealthServer
	fail func(context.Context) error
}

func (h failingHealth) Check(
	ctx context.Context, _ *healthpb.HealthCheckRequest,
) (*healthpb.HealthCheckResponse, error) {
	return nil, h.fail(ctx)
}

func TestOnlyServingPasses(t *testing.T) {
	port, server := serveHealth(t, listen(t, "127.0.0.1:0"))
	long := strings.Repeat("é", 200)
	server.SetServingStatus(long, healthpb.HealthCheckResponse_SERVING)
	server.SetServingStatus("down", healthpb.HealthCheckResponse_NOT_SERVING)
	server.SetServingStatus("unsure", healthpb.HealthCheckResponse_UNKNOWN)
	server.SetServingStatus("newer", 300)
	for service, want := range map[string]string{
		"":       "",
		long:     "",
		"down":   "gRPC health is NOT_SERVING",
		"unsure": "gRPC health is UNKNOWN",
		"newer":  "gRPC health is 300",
		"absent": `gRPC health does not know service "absent"`,
	} {
		expect(t, checkGRPC(generous(t), &manifest.GRPCAction{Port: port, Service: service}), want)
	}
	server.Shutdown()
	expect(t, checkGRPC(generous(t), &manifest.GRPCAction{Port: port}), "gRPC health is NOT_SERVING")
}

func TestGRPCFallsBackToIPv6(t *testing.T) {
	port, _ := serveHealth(t, listenIPv6Only(t))
	expect(t, checkGRPC(generous(t), &manifest.GRPCAction{Port: port}), "")
}

func TestGRPCServerThatCannotAnswer(t *testing.T) {
	action := func(service healthpb.HealthServer) *manifest.GRPCAction {
		return &manifest.GRPCAction{Port: serveGRPC(t, listen(t, "127.0.0.1:0"), service)}
	}
	expect(t, checkGRPC(generous(t), action(nil)), "the server does not implement grpc.health.v1.Health")
	expect(t, checkGRPC(generous(t), action(failingHealth{fail: func(context.Context) error {
		return status.Error(codes.Unavailable, "disk 100% full\x1b\nsecond line")
	}})), "gRPC error 14: disk 100% full\ufffd")
	expect(t, checkGRPC(brief(t), action(failingHealth{fail: func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}})), "timed out")
}

func TestServerThatIsNotHTTP2(t *testing.T) {
	nothing := func(http.ResponseWriter, *http.Request) {}
	for _, port := range []manifest.PortRef{
		serveHTTP(t, nothing), serveTLS(t, true, nothing),
		serveRaw(t, sayThenWait("SSH-2.0-test\r\n")), serveRaw(t, func(net.Conn) {}),
	} {
		expect(t, checkGRPC(generous(t), &manifest.GRPCAction{Port: port}),
			"no gRPC answer on port "+string(port)+"; the server must speak HTTP/2 without TLS")
	}
}

func TestHTTP2ServerThatIsNotGRPC(t *testing.T) {
	const servingFrame = "\x00\x00\x00\x00\x02\x08\x01"
	for _, test := range []struct{ contentType, body, status, want string }{
		{"application/grpc+proto", servingFrame, "0", ""},
		{"text/plain", servingFrame, "0", `not a gRPC answer: HTTP 200 with content type "text/plain"`},
		{"application/grpc", servingFrame, "", "gRPC answer has no status"},
		{"application/grpc", servingFrame, "13", "gRPC error 13: no message"},
		{"application/grpc", "", "0", "gRPC answer is not one uncompressed HealthCheckResponse"},
		{"application/grpc", strings.Repeat("x", 1<<20), "0", "gRPC answer is over 10 KiB"},
	} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", test.contentType)
			w.Header().Set("Trailer", "Grpc-Status")
			_, _ = io.WriteString(w, test.body)
			w.Header().Set("Grpc-Status", test.status)
		}))
		server.Config.Protocols = new(http.Protocols)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Start()
		expect(t, checkGRPC(generous(t), &manifest.GRPCAction{Port: portOf(server.Listener)}), test.want)
		server.Close()
	}
}
