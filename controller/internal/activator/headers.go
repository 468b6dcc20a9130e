package activator

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// addedHeaders are the proxy's own, which a client cannot drop by naming them in Connection.
var addedHeaders = map[string]bool{
	"Forwarded":         true,
	"X-Forwarded-For":   true,
	"X-Forwarded-Proto": true,
	"Traceparent":       true,
}

func hasToken(values []string, token string) bool {
	for _, value := range values {
		for word := range strings.SplitSeq(value, ",") {
			if strings.EqualFold(strings.TrimSpace(word), token) {
				return true
			}
		}
	}
	return false
}

// dropHopHeaders takes out those that are about one connection.
func dropHopHeaders(h http.Header) {
	for _, names := range h["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			name = strings.TrimSpace(name)
			if !strings.EqualFold(name, "keep-alive") && !addedHeaders[http.CanonicalHeaderKey(name)] {
				h.Del(name)
			}
		}
	}
	for name := range h {
		switch name {
		case "Connection",
			"Keep-Alive",
			"Proxy-Connection",
			"Proxy-Authenticate",
			"Proxy-Authorization",
			"Te",
			"Trailer",
			"Transfer-Encoding",
			"Upgrade":
			delete(h, name)
		}
	}
}

// prepareHeaders leaves those that are for the app, and adds this hop to those that a trusted proxy names.
func prepareHeaders(r *http.Request, from origin) {
	h, scheme := r.Header, "http"
	if r.TLS != nil {
		scheme = "https"
	}
	takesTrailers := hasToken(h["Te"], "trailers")
	dropHopHeaders(h)
	if takesTrailers {
		h["Te"] = []string{"trailers"}
	}
	delete(h, "Expect")
	delete(h, "Http2-Settings")
	if !from.trusted {
		// Many apps believe the first address in these, which any client could make 127.0.0.1.
		delete(h, "Forwarded")
		delete(h, "X-Forwarded-For")
		delete(h, "X-Real-Ip")
	}
	peer := from.address.String()
	node := peer
	if strings.Contains(peer, ":") {
		node = `"[` + peer + `]"`
	}
	if r.Host == "" {
		// HTTP/1.0 needs none.
		local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		r.Host = local.String()
	}
	extend(h, "Forwarded", "for="+node+`;host="`+r.Host+`";proto=`+scheme)
	extend(h, "X-Forwarded-For", peer)
	h["X-Forwarded-Proto"] = []string{scheme}
	if h["Traceparent"] == nil {
		h["Traceparent"] = []string{string(appendTraceParent(nil))}
	}
}

func extend(h http.Header, name, hop string) {
	if earlier := h[name]; earlier != nil {
		hop = strings.Join(earlier, ", ") + ", " + hop
	}
	h[name] = []string{hop}
}

// appendTraceParent begins a W3C trace. It is marked as sampled, or a tracer that follows its parent would record
// nothing.
func appendTraceParent(text []byte) []byte {
	var ids [24]byte
	for i := 0; i < len(ids); i += 8 {
		binary.BigEndian.PutUint64(ids[i:], rand.Uint64()|1)
	}
	text = append(hex.AppendEncode(append(text, "00-"...), ids[:16]), '-')
	return append(hex.AppendEncode(text, ids[16:]), "-01"...)
}

// keepEscapes escapes what the client should have. net/url would start again
// from the decoded path, and so turn a %2F into a slash.
func keepEscapes(u *url.URL) {
	if u.RawPath == "" || u.RawPath == u.EscapedPath() {
		return
	}
	pieces := strings.Split(u.RawPath, "%")
	for i, piece := range pieces {
		pieces[i] = (&url.URL{Path: piece}).EscapedPath()
	}
	u.RawPath = strings.Join(pieces, "%")
}
