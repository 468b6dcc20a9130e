package netprobe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"podinit/manifest"
)

const (
	// ProbeAgent and hookAgent are the kubelet's. Apps recognise them, for one to keep
	// probes out of their access logs.
	ProbeAgent = "kube-probe/1.37"
	hookAgent  = "kube-lifecycle/1.37"

	// MaxBody is how much of a response's body is read, and MaxHeader the limit on its headers.
	MaxBody   = 10 << 10
	MaxHeader = 64 << 10

	maxRedirects = 10
)

// A Request is one GET.
type Request struct {
	// Host is the value of the Host header, and Target the path with its query.
	Host, Target string
	// ServerName is the host that the URL names, for TLS.
	ServerName string
	// Header has a User-Agent, which is left out if it is empty.
	Header textproto.MIMEHeader
}

// A Response is an answer whose status came, even if its body then broke off.
type Response struct {
	Status   int
	Location string
	Body     []byte
	BodyErr  error `json:"-"`
}

// An Exchange sends a request over a new connection and reads the response. The caller
// closes the connection, at the latest when ctx ends.
type Exchange func(ctx context.Context, conn net.Conn, request *Request) (*Response, error)

// HTTP passes if a GET answers with a status from 200 to 399.
func (p Prober) HTTP(ctx context.Context, action *manifest.HTTPGetAction) error {
	response, err := p.get(ctx, action, ProbeAgent)
	if err != nil {
		return Explain(ctx, err)
	}
	if response.Status < 200 || response.Status >= 400 {
		detail := cmp.Or(string(bytes.TrimSpace(response.Body)), failureText(response.Status), "no body")
		return errors.New(printableLine(fmt.Sprintf("HTTP %d: %s", response.Status, detail)))
	}
	return Explain(ctx, response.BodyErr)
}

// HTTPHook passes if a GET answers at all.
func (p Prober) HTTPHook(ctx context.Context, action *manifest.HTTPGetAction) error {
	_, err := p.get(ctx, action, hookAgent)
	return Explain(ctx, err)
}

// get follows redirects as the kubelet does: one to another host stands as the answer.
func (p Prober) get(ctx context.Context, action *manifest.HTTPGetAction, agent string) (*Response, error) {
	address, err := url.Parse("http://pod/" + strings.TrimPrefix(action.Path, "/"))
	if err != nil {
		return nil, err
	}
	address.Scheme = strings.ToLower(string(cmp.Or(action.Scheme, "HTTP")))
	address.Host = p.Authority(action.Host, action.Port)
	header := headerOf(action, agent)
	host := header.Get("Host")
	ownReferer := header.Get("Referer") != ""

	for redirects := 1; ; redirects++ {
		response, err := p.exchange(ctx, action.Host, address, newRequest(address, host, header))
		if err != nil || !response.Redirects() {
			return response, err
		}
		location, err := url.Parse(response.Location)
		if err != nil {
			return nil, fmt.Errorf("failed to parse Location header %q: %w", response.Location, errors.Unwrap(err))
		}
		next := address.ResolveReference(location)
		if next.Hostname() != address.Hostname() {
			return response, nil
		}
		if redirects == maxRedirects {
			return nil, fmt.Errorf("gave up after %d redirects", maxRedirects)
		}
		if location.IsAbs() {
			host = ""
		}
		if !ownReferer {
			setReferer(header, *address, next)
		}
		address = next
	}
}

// Redirects reports whether the response names another URL to get.
func (r *Response) Redirects() bool {
	return r.Location != "" && slices.Contains([]int{301, 302, 303, 307, 308}, r.Status)
}

// setReferer names the previous URL, but never a secure one to a server that is not.
func setReferer(header textproto.MIMEHeader, previous url.URL, next *url.URL) {
	previous.User = nil
	header.Set("Referer", previous.String())
	if previous.Scheme == "https" && next.Scheme == "http" {
		header.Del("Referer")
	}
}

// exchange gives a request a connection of its own to host, whatever host the URL names.
func (p Prober) exchange(ctx context.Context, host string, address *url.URL, request *Request) (*Response, error) {
	exchange, defaultPort := Exchange(ExchangeHTTP1), "80"
	switch address.Scheme {
	case "http":
	case "https":
		exchange, defaultPort = p.TLS, "443"
	default:
		return nil, fmt.Errorf("unsupported scheme %q", address.Scheme)
	}
	conn, hangUp, err := p.Dial(ctx, host, cmp.Or(address.Port(), defaultPort))
	if err != nil {
		return nil, err
	}
	defer hangUp()
	return exchange(ctx, conn, request)
}

// headerOf gives the action's headers, with the kubelet's defaults. An empty value removes a default.
func headerOf(action *manifest.HTTPGetAction, agent string) textproto.MIMEHeader {
	header := textproto.MIMEHeader{}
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
	return header
}

func newRequest(address *url.URL, host string, header textproto.MIMEHeader) *Request {
	if user := address.User; user != nil && header.Get("Authorization") == "" {
		password, _ := user.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	return &Request{
		Host:       cmp.Or(host, address.Host),
		Target:     address.RequestURI(),
		ServerName: address.Hostname(),
		Header:     header,
	}
}

// Authority is the host and port of a check's URL.
func (p Prober) Authority(host string, port manifest.PortRef) string {
	if host == "" && p.NamesPod && len(p.PodAddresses) > 0 {
		host = p.PodAddresses[0]
	}
	return net.JoinHostPort(cmp.Or(host, manifest.LoopbackAddress), string(port))
}

// failureTexts are the registered names of the statuses that fail a probe.
const failureTexts = `|101 Switching Protocols|400 Bad Request|401 Unauthorized|402 Payment Required|403 Forbidden` +
	`|404 Not Found|405 Method Not Allowed|406 Not Acceptable|407 Proxy Authentication Required|408 Request Timeout` +
	`|409 Conflict|410 Gone|411 Length Required|412 Precondition Failed|413 Request Entity Too Large` +
	`|414 Request URI Too Long|415 Unsupported Media Type|416 Requested Range Not Satisfiable` +
	`|417 Expectation Failed|418 I'm a teapot|421 Misdirected Request|422 Unprocessable Entity|423 Locked` +
	`|424 Failed Dependency|425 Too Early|426 Upgrade Required|428 Precondition Required|429 Too Many Requests` +
	`|431 Request Header Fields Too Large|451 Unavailable For Legal Reasons|500 Internal Server Error` +
	`|501 Not Implemented|502 Bad Gateway|503 Service Unavailable|504 Gateway Timeout` +
	`|505 HTTP Version Not Supported|506 Variant Also Negotiates|507 Insufficient Storage|508 Loop Detected` +
	`|510 Not Extended|511 Network Authentication Required`

func failureText(status int) string {
	_, rest, _ := strings.Cut(failureTexts, "|"+strconv.Itoa(status)+" ")
	text, _, _ := strings.Cut(rest, "|")
	return text
}
