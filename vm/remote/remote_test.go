package remote

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// echo copies its input, and exits with the length of its first word.
func echo(_ context.Context, call *Call) int {
	_, _ = io.Copy(call.Stdout, call.Stdin)
	_, _ = call.Stderr.Write(call.Words[0])
	return len(call.Words[0])
}

// listen gives each client of a new unix socket to serve.
func listen(t *testing.T, serve func(net.Conn)) (path string) {
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "s")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serve(conn)
			_ = conn.Close()
		}
	}()
	return "s"
}

func everyByte(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i*i>>5 + i)
	}
	return append(data, 0xdb, 0xdc, 0xdb, 0xdd, 0xc0, 0xdb, 0xc0)
}

// Firecracker's docs/vsock.md and Cloud Hypervisor's give the handshake. Both close the socket if nothing listens.
func TestACallThroughAHypervisorsSocket(t *testing.T) {
	server := &Server{Handle: echo, BootBefore: "a cut"}
	path := listen(t, func(conn net.Conn) {
		from := bufio.NewReader(conn)
		if line, _ := from.ReadString('\n'); line == "CONNECT 703\n" {
			_, _ = io.WriteString(conn, "OK 1073741824\n")
			_ = server.serve(from, &link{to: conn})
		}
	})
	address, err := ParseAddress("vsock:" + path)
	must(t, err)
	client, err := Dial(address, time.Minute)
	must(t, err)
	input := everyByte(3 * window * chunkSize)
	var stdout, stderr bytes.Buffer
	code, err := client.Run(Request{Words: [][]byte{[]byte("a\xffb")}}, bytes.NewReader(input), &stdout, &stderr)
	client.Close()
	if err != nil || code != 3 || !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "a\xffb" {
		t.Errorf("got %d, %v, %d of %d bytes, and %q", code, err, stdout.Len(), len(input), &stderr)
	}
	if client.BootBefore != "a cut" {
		t.Errorf("the welcome was %+v", client.Welcome)
	}
	address.Port = 9
	if _, err := Dial(address, time.Minute); !errors.Is(err, errNotListening) {
		t.Errorf("another port gave %v", err)
	}
}

// A port shows no boundary between two clients.
func TestAClientThatDiesInMidFrameHarmsNeitherItsCommandNorTheNext(t *testing.T) {
	inputs := make(chan string, 2)
	server := &Server{Handle: func(_ context.Context, call *Call) int {
		text, err := io.ReadAll(call.Stdin)
		inputs <- fmt.Sprintf("%s read %q: %v", call.Words[0], strings.TrimPrefix(string(text), "whole"), err)
		return 0
	}}
	request := func(id uint64, word string) []byte {
		return frame{id, kindRequest, encode(Request{Words: [][]byte{[]byte(word)}})}.encode()
	}
	from, to := io.Pipe()
	defer func() { _ = to.Close() }()
	go func() { _ = server.serve(from, &link{to: io.Discard}) }()
	cut := frame{1, kindStdin, []byte("a part of the input")}.encode()
	for _, piece := range [][]byte{
		request(7, "never greeted"),
		frame{1, kindHello, nil}.encode(), request(1, "first"), frame{1, kindStdin, []byte("whole")}.encode(), cut[:20],
		frame{2, kindHello, nil}.encode(), frame{1, kindStdin, nil}.encode(), request(2, "second"),
		frame{2, kindStdin, []byte("its own")}.encode(), frame{2, kindStdin, nil}.encode(),
	} {
		_, err := to.Write(piece)
		must(t, err)
	}
	got := map[string]bool{<-inputs: true, <-inputs: true}
	if !got[`first read "": `+ErrCutOff.Error()] || !got[`second read "its own": <nil>`] {
		t.Errorf("got %v", got)
	}
}

func TestAHangUpEndsACommandThatReadsNoInput(t *testing.T) {
	began, ended := make(chan struct{}), make(chan struct{})
	server := &Server{Handle: func(ctx context.Context, _ *Call) int {
		close(began)
		<-ctx.Done()
		close(ended)
		return 0
	}}
	client, err := Dial(Address{Socket: listen(t, func(c net.Conn) { _ = server.serve(c, &link{to: c}) })}, time.Minute)
	must(t, err)
	go func() {
		<-began
		client.Close()
	}()
	if _, err := client.Run(Request{}, bytes.NewReader(everyByte(8<<20)), io.Discard, io.Discard); err == nil {
		t.Error("a call that was cut off has succeeded")
	}
	<-ended
}

func TestASilentMachineIsSentNoCommand(t *testing.T) {
	heard := make(chan []byte)
	path := listen(t, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		heard <- all
	})
	_, err := Dial(Address{Socket: path}, 500*time.Millisecond)
	if err == nil || !strings.Contains(err.Error(), "did not answer within 500ms") {
		t.Errorf("got %v", err)
	}
	for frames := newFrameReader(bytes.NewReader(<-heard)); ; {
		if f, err := readFrame(frames); err != nil {
			break
		} else if f.kind != kindHello {
			t.Errorf("it was sent %+v", f)
		}
	}
}

func TestOnlyTheHostMayUseVsock(t *testing.T) {
	for cids, want := range map[[2]uint32]bool{
		{2, 3}: true, {2, 4711}: true,
		// Loopback, dialled as local, as the host and by the machine's own number; and a guest of the machine.
		{1, 1}: false, {1, 2}: false, {1, 3}: false, {2, 2}: false, {3, 3}: false, {4, 2}: false,
	} {
		if got := isFromHost(&unix.SockaddrVM{CID: cids[0]}, &unix.SockaddrVM{CID: cids[1]}); got != want {
			t.Errorf("from %d to %d: %t", cids[0], cids[1], got)
		}
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"unix:a:b":         "{a:b 0 0}",
		"./vm":             "{./vm 0 0}",
		"vm.sock":          "{vm.sock 0 0}",
		"vsock:3":          "{ 3 703}",
		"vsock:3:9":        "{ 3 9}",
		"vsock:/run/v":     "{/run/v 0 703}",
		"vsock:v.sock:52":  "{v.sock 0 52}",
		"vsock:3:x":        `"x" is not a port`,
		"vsock::5":         `"" is not a machine's CID`,
		"vsock:9999999999": "is not a machine's CID",
		"":                 "is not unix:PATH",
		"box":              "is not unix:PATH",
		"tcp://box:1":      "is not unix:PATH",
	} {
		address, err := ParseAddress(text)
		got := fmt.Sprint(address)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(everyByte(300), []byte{0xdb})
	f.Fuzz(func(t *testing.T, data, junk []byte) {
		frames := newFrameReader(bytes.NewReader(append(junk, frame{0xc0db, kindStdout, data}.encode()...)))
		var last frame
		for {
			next, err := readFrame(frames)
			if errors.Is(err, io.EOF) {
				break
			}
			last = next
		}
		if last.call != 0xc0db || !bytes.Equal(last.data, data) {
			t.Errorf("got %+v", last)
		}
	})
}
