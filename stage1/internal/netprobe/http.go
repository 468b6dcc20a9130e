package netprobe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"podinit/manifest"
)

const (
	// Apps recognise these, for one to keep probes out of their access logs.
	probeAgent = "kube-probe/1.37"
	hookAgent  = "kube-lifecycle/1.37"

	maxRedirects = 10
)

// answer is a response whose status came, even if its body then broke off.
type answer struct {
	status  int
	body    []byte
	bodyErr error
}

// HTTP passes if a GET answers with a status from 200 to 399.
func HTTP(ctx context.Context, action *manifest.HTTPGetAction) error {
	got, err := get(ctx, action, probeAgent)
	if err != nil {
		return explain(ctx, err)
	}
	if got.status < http.StatusOK || got.status >= http.StatusBadRequest {
		detail := cmp.Or(string(bytes.TrimSpace(got.body)), http.StatusText(got.status), "no body")
		return errors.New(printableLine(fmt.Sprintf("HTTP %d: %s", got.status, detail)))
	}
	return explain(ctx, got.bodyErr)
}

// HTTPHook passes if a GET answers at all.
func HTTPHook(ctx context.Context, action *manifest.HTTPGetAction) error {
	_, err := get(ctx, action, hookAgent)
	return explain(ctx, err)
}

func get(ctx context.Context, action *manifest.HTTPGetAction, agent string) (answer, error) {
	request, err := newGet(ctx, action, agent)
	if err != nil {
		return answer{}, err
	}
	transport := &transport{host: action.Host}
	defer transport.close()
	response, err := (&http.Client{Transport: transport, CheckRedirect: stayOnHost}).Do(request)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	return answer{response.StatusCode, body, err}, nil
}

func newGet(ctx context.Context, action *manifest.HTTPGetAction, agent string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(
		ctx,
		http.MethodGet,
		"http://pod/"+strings.TrimPrefix(action.Path, "/"),
		nil,
	)
	if err != nil {
		return nil, err
	}
	request.URL.Scheme = strings.ToLower(string(cmp.Or(action.Scheme, "HTTP")))
	request.URL.Host = authority(action.Host, action.Port)

	header := request.Header
	for _, h := range action.HTTPHeaders {
		header.Add(h.Name, string(h.Value))
	}
	if header.Values("User-Agent") == nil {
		header.Set("User-Agent", agent)
	}
	if header.Values("Accept") == nil {
		header.Set("Accept", "*/*")
	} else if header.Get("Accept") == "" {
		header.Del("Accept")
	}
	request.Host = header.Get("Host")
	return request, nil
}

func authority(host string, port manifest.PortRef) string {
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), string(port))
}

// stayOnHost lets a redirect to another host stand as the answer.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	switch {
	case next.URL.Hostname() != earlier[0].URL.Hostname():
		return http.ErrUseLastResponse
	case len(earlier) >= maxRedirects:
		return fmt.Errorf("gave up after %d redirects", maxRedirects)
	}
	return nil
}
