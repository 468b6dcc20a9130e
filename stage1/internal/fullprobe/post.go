package fullprobe

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"podinit/manifest"
)

// LoadAuthorities reads the certificates that Post trusts, while PID 1 can still see the host's files.
func LoadAuthorities() { _, _ = x509.SystemCertPool() }

// Post sends JSON, and passes if the answer has a status from 200 to 299. It follows no redirect, which would lose
// the body. The address may hold a secret, so no error repeats more of it than its host.
func Post(ctx context.Context, action *manifest.HTTPPostAction, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, action.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("`url` is not an address once it is expanded")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "podinit")
	for _, header := range action.HTTPHeaders {
		request.Header.Set(header.Name, string(header.Value))
		if strings.EqualFold(header.Name, "Host") {
			request.Host = string(header.Value)
		}
	}
	const maxHeaderBytes = 64 << 10
	client := http.Client{
		Transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			DisableKeepAlives:      true,
			MaxResponseHeaderBytes: maxHeaderBytes,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if withAddress, is := errors.AsType[*url.Error](err); is {
		err = withAddress.Err
	}
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("HTTP %d from %s", response.StatusCode, request.URL.Host)
	}
	return nil
}
