package activator

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"podinit/policy/workload"
)

func acceptH2C(w http.ResponseWriter) {
	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", "h2c")
	w.WriteHeader(http.StatusSwitchingProtocols)
}

func protocolSeen(address string) string {
	response := must(http.Get("http://" + address))
	defer func() { _ = response.Body.Close() }()
	return string(must(io.ReadAll(response.Body)))
}

func TestALateAnswerToTheOfferOfH2CStillCounts(t *testing.T) {
	answer := make(chan struct{})
	_, address := proxyTo(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodOptions {
			<-answer
			acceptH2C(w)
			return
		}
		_, _ = io.WriteString(w, r.Proto)
	})
	if got := protocolSeen(address); got != "HTTP/1.1" {
		t.Errorf("before the answer, the app was sent %s", got)
	}
	close(answer)
	await(t, "a request in HTTP/2", func() bool { return protocolSeen(address) == "HTTP/2.0" })
}

func TestAFailedOfferOfH2CIsMadeAgainToTheNextInstance(t *testing.T) {
	var offers atomic.Int32
	backend := bothProtocols(httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if offers.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		acceptH2C(w)
	})))
	defer backend.Close()
	d := NewDispatcher(nil, func() {})
	revision := &Revision{ServiceRevision: workload.ServiceRevision{
		Name: "a", Concurrency: 1, Target: 1, MinScale: 2, MaxScale: 2, InitialScale: 2, ProgressDeadline: time.Hour,
	}}
	d.Deploy(revision)
	starts := d.TakeOrders()
	for i, want := range []string{"", "h2c"} {
		// A dial that is refused is tried again.
		pod := &localPod{address: backend.Listener.Addr()}
		pod.refusals.Store(2)
		d.SetReady(starts[i].Instance, pod, true)
		await(t, "the protocol to be "+want, func() bool {
			d.mu.Lock()
			defer d.mu.Unlock()
			return int(offers.Load()) == i+1 && !d.instances[starts[i].Instance].detecting && revision.Protocol == want
		})
	}
}
