package fullprobe

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"podinit/stage1/internal/netprobe"

	"google.golang.org/grpc/encoding"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
)

// FuzzHealthResponse holds that an app passes only where gRPC's own decoder reads SERVING.
func FuzzHealthResponse(f *testing.F) {
	for _, seed := range []string{
		"", "\x08\x01", "\x08\x02", "\x08\x02\x08\x01", "\x08\x81\x00", "\x12\x02\x08\x01",
		"\x08\x01\x15abcd\x19abcdefgh", "\x08", "\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "\x08\x01\x00\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		if _, err := decodeHealthResponse(message); err == nil &&
			int(binary.BigEndian.Uint32(message[1:])) != len(message)-framePrefix {
			t.Fatal("a frame of the wrong length was accepted")
		}
		got, err := decodeHealthResponse(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))),
			message...))
		var want healthpb.HealthCheckResponse
		wantErr := encoding.GetCodecV2("proto").Unmarshal(mem.BufferSlice{mem.SliceBuffer(message)}, &want)
		// Groups, which proto3 cannot declare, are refused.
		mayHaveGroup := bytes.ContainsFunc(message, func(r rune) bool { return r&7 == 3 || r >= utf8.RuneSelf })
		if err == nil && (wantErr != nil || int32(got) != int32(want.Status)) ||
			err != nil && wantErr == nil && !mayHaveGroup {
			t.Fatalf("got %v (%v), want %v (%v)", got, err, want.Status, wantErr)
		}
	})
}

// FuzzGRPCResponse holds that only status 0 passes, and that an app's words come out as one short, printable line.
func FuzzGRPCResponse(f *testing.F) {
	f.Add(grpcContentType, "0", "", uint16(7))
	f.Add(grpcContentType+"+proto", "0", "", uint16(netprobe.MaxBody+1))
	f.Add(grpcContentType, "13", "a%0Ab%1B[2J%ff%", uint16(0))
	f.Add("text/html\x1b", "", strings.Repeat("é", 300), uint16(0))
	f.Fuzz(func(t *testing.T, contentType, status, message string, size uint16) {
		body, err := readGRPCResponse(&http.Response{
			StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}},
			Body:    io.NopCloser(bytes.NewReader(make([]byte, size))),
			Trailer: http.Header{"Grpc-Status": {status}, "Grpc-Message": {message}},
		}, "service")
		if err == nil {
			if status != grpcOK || len(body) != int(size) || size > netprobe.MaxBody {
				t.Fatalf("it passed, with %d bytes", len(body))
			}
		} else if line := netprobe.Explain(t.Context(), err).Error(); line == "" || !utf8.ValidString(line) ||
			utf8.RuneCountInString(line) > netprobe.MaxMessage || strings.ContainsFunc(line, unicode.IsControl) {
			t.Fatalf("it says %q", line)
		}
	})
}
