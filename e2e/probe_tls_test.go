package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"podinit/internal/podtest"
)

// PID 1 is the full program for an HTTPS probe, and the core, with a helper, for a redirect.
func TestProbesReachAServerOverTLS(t *testing.T) {
	t.Parallel()
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/well" {
			http.Error(w, "unwell", http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(secure.Close)
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, secure.URL+r.URL.Path, http.StatusFound)
	}))
	t.Cleanup(plain.Close)

	for scheme, server := range map[string]*httptest.Server{"HTTPS": secure, "HTTP": plain} {
		_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
		p := podtest.Start(t, fmt.Sprintf(`
hostNetwork: true
apps:
- <<: *app
  name: well
  command: [sleep, "999"]
  readinessProbe: {httpGet: {scheme: %[1]s, port: %[2]s, path: /well}, timeoutSeconds: 20}
- <<: *app
  name: unwell
  command: [sleep, "999"]
  readinessProbe: {httpGet: {scheme: %[1]s, port: %[2]s}, periodSeconds: 0.2, timeoutSeconds: 20}`, scheme, port))
		p.AwaitEvent("ready", "well", 1)
		p.AwaitEvent("probeFailed", "unwell", 1)
		p.Equal(p.Events("probeFailed")[0].Message, "HTTP 503: unwell")
		p.Stop(143)
	}
}
