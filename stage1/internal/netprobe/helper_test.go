package netprobe_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"podinit/internal/full"
	"podinit/manifest"
	"podinit/reaper"
	"podinit/stage1/internal/fullprobe"
	"podinit/stage1/internal/netprobe"
)

// TestMain has the test binary stand in for the full program.
func TestMain(m *testing.M) {
	full.Enter()
	if !netprobe.IsHelper() {
		os.Exit(m.Run())
	}
	if netprobe.RunHelper(fullprobe.ExchangeTLS) != nil {
		os.Exit(1)
	}
}

func TestTheCoreFollowsARedirectToHTTPSInAHelper(t *testing.T) {
	core := netprobe.Prober{TLS: netprobe.InHelper(reaper.OfChildren())}
	redirect := func(port manifest.PortRef, path string) *manifest.HTTPGetAction {
		handler := http.RedirectHandler("https://127.0.0.1:"+string(port)+path, http.StatusFound)
		return &manifest.HTTPGetAction{Port: serveHTTP(t, handler.ServeHTTP)}
	}
	for http2, protocol := range map[bool]string{false: "HTTP/1.1", true: "HTTP/2.0"} {
		port := serveTLS(t, http2, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/again":
				http.Redirect(w, r, "/fail", http.StatusFound)
			case "/fail":
				http.Error(w, fmt.Sprint(r.Proto, " ", r.UserAgent()), http.StatusGone)
			}
		})
		expect(t, core.HTTP(generous(t), redirect(port, "/")), "")
		expect(t, core.HTTP(generous(t), redirect(port, "/again")), "HTTP 410: "+protocol+" kube-probe/1.37")
	}
	plain := serveRaw(t, sayThenWait("HTTP/1.1 400 Bad Request\r\n\r\n"))
	expect(t, core.HTTP(generous(t), redirect(plain, "/")), "the server does not speak TLS; try scheme HTTP")
	expect(t, core.HTTP(brief(t), redirect(serveRaw(t, sayThenWait("")), "/")), "timed out")

	for wait := generous(t); !reaper.Childless(); time.Sleep(5 * time.Millisecond) {
		if wait.Err() != nil {
			t.Fatal("a helper outlived its check")
		}
	}
}
