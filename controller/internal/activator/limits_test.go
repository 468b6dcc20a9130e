package activator

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func TestHeadersPastTheLimitAreRefused(t *testing.T) {
	_, address := proxyTo(t, "http1", func(http.ResponseWriter, *http.Request) {})
	for size, want := range map[int]int{60 << 10: http.StatusOK, 80 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		request := must(http.NewRequest(http.MethodGet, "http://"+address, nil))
		request.Header.Set("Cookie", strings.Repeat("x", size))
		response := must((&http.Transport{DisableKeepAlives: true}).RoundTrip(request))
		_ = response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%d bytes: got %s", size, response.Status)
		}
	}
}

func TestAStreamPastTheLimitIsRefused(t *testing.T) {
	const limit = 100
	var d *Dispatcher
	_, address := proxyTo(t, "http1", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		func(own *Dispatcher, _ *Revision) { d = own })
	conn := dial(t, address, http2.ClientPreface)
	frames := http2.NewFramer(conn, conn)
	var head bytes.Buffer
	for name, value := range map[string]string{":method": "GET", ":scheme": "http", ":path": "/"} {
		_ = hpack.NewEncoder(&head).WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	_ = frames.WriteSettings()
	for i := range uint32(limit + 1) {
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: head.Bytes(),
			EndHeaders: true, EndStream: true})
	}
	var announced, refused uint32
	for refused == 0 {
		switch frame := must(frames.ReadFrame()).(type) {
		case *http2.SettingsFrame:
			if !frame.IsAck() {
				announced, _ = frame.Value(http2.SettingMaxConcurrentStreams)
			}
		case *http2.RSTStreamFrame:
			refused = frame.StreamID/2 + 1
		}
	}
	if announced != limit || refused != limit+1 {
		t.Errorf("the proxy announced %d streams, and refused number %d", announced, refused)
	}
	await(t, "the others", func() bool { return d.Status().Queued == limit-1 })
}

func TestQueuedUploadsLeaveRoomOnTheirConnection(t *testing.T) {
	const uploads, size = 12, 1 << 20
	_, address := proxyTo(t, "http1", func(w http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); r.Method == http.MethodPost && n != size {
			w.WriteHeader(http.StatusConflict)
		}
	})
	client := http2Client(t)
	// This makes the connection that they share.
	_ = must(client.Get("http://" + address)).Body.Close()
	var all sync.WaitGroup
	for range uploads {
		all.Go(func() {
			if response, err := client.Post("http://"+address, "", bytes.NewReader(make([]byte, size))); err != nil {
				t.Error(err)
			} else {
				_ = response.Body.Close()
				if response.StatusCode != http.StatusOK {
					t.Error(response.Status)
				}
			}
		})
	}
	all.Wait()
}

func TestAnHTTP2ClientThatStopsReadingLosesItsPlace(t *testing.T) {
	for _, protocol := range []string{"http1", "h2c"} {
		var d *Dispatcher
		const timeout = 500 * time.Millisecond
		_, address := proxyTo(t, protocol, func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<10))
			}
		}, func(own *Dispatcher, _ *Revision) { d, own.stallTimeout = own, timeout })
		client := http2Client(t)
		client.Timeout = 0
		// On a machine that stalls, even the head may be too late.
		response, err := client.Get("http://" + address)
		await(t, "the place", func() bool { return d.Status().InFlight == 0 })
		if err == nil {
			_, err = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		if err == nil {
			t.Error("the answer ended as if it were whole")
		}
	}
}
