package fullprobe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"podinit/manifest"
	"podinit/stage1/internal/netprobe"
)

const (
	healthCheckPath = "/grpc.health.v1.Health/Check"
	grpcContentType = "application/grpc"

	// Values of the grpc-status header.
	grpcOK            = "0"
	grpcNotFound      = "5"
	grpcUnimplemented = "12"
)

// GRPC passes if the standard health service, without TLS, answers SERVING.
func GRPC(ctx context.Context, prober netprobe.Prober, action *manifest.GRPCAction) error {
	return netprobe.Explain(ctx, checkHealth(ctx, prober, action))
}

func checkHealth(ctx context.Context, prober netprobe.Prober, action *manifest.GRPCAction) error {
	address := "http://" + prober.Authority("", action.Port) + healthCheckPath
	message := bytes.NewReader(encodeHealthRequest(action.Service))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, message)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", grpcContentType)
	request.Header.Set("Te", "trailers")
	request.Header.Set("User-Agent", netprobe.ProbeAgent)

	conn, hangUp, err := prober.Dial(ctx, "", string(action.Port))
	if err != nil {
		return err
	}
	defer hangUp()
	var response *http.Response
	client, err := newHTTP2Client(ctx, conn)
	if err == nil {
		defer func() { _ = client.Close() }()
		response, err = client.RoundTrip(request)
	}
	if err != nil {
		// How HTTP/2 fails against another protocol is a matter of timing.
		return fmt.Errorf("no gRPC answer on port %s; the server must speak HTTP/2 without TLS", action.Port)
	}
	defer func() { _ = response.Body.Close() }()

	body, err := readGRPCResponse(response, action.Service)
	if err != nil {
		return err
	}
	status, err := decodeHealthResponse(body)
	if err == nil && status != serving {
		return fmt.Errorf("gRPC health is %v", status)
	}
	return err
}

// readGRPCResponse returns the body of a call that succeeded.
func readGRPCResponse(response *http.Response, service string) ([]byte, error) {
	contentType := response.Header.Get("Content-Type")
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(contentType, grpcContentType) {
		return nil, fmt.Errorf("not a gRPC answer: HTTP %d with content type %q", response.StatusCode, contentType)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, netprobe.MaxBody+1))
	if err != nil {
		return nil, err
	}
	if len(body) > netprobe.MaxBody {
		return nil, fmt.Errorf("gRPC answer is over %d KiB", netprobe.MaxBody>>10)
	}
	// A call that fails at once has its trailers among the headers.
	trailer := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	switch code := trailer("Grpc-Status"); code {
	case grpcOK:
		return body, nil
	case "":
		return nil, errors.New("gRPC answer has no status")
	case grpcNotFound:
		return nil, fmt.Errorf("gRPC health does not know service %q", service)
	case grpcUnimplemented:
		return nil, errors.New("the server does not implement grpc.health.v1.Health")
	default:
		message := trailer("Grpc-Message")
		if decoded, err := url.PathUnescape(message); err == nil {
			message = decoded
		}
		return nil, fmt.Errorf("gRPC error %s: %s", code, cmp.Or(message, "no message"))
	}
}
