package activator

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A plain message is one of HTTP/1.1 that can be read in only one way, and that asks nothing of a proxy but to be
// passed on. This file reads and rewrites those without net/http, to which it leaves all others. FuzzPlainRequest
// and FuzzPlainAnswer hold the two to the same results.

const (
	alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	lineEnd       = "\r\n"
)

type byteSet [256]bool

func setOf(members string) (set byteSet) {
	for i := range len(members) {
		set[members[i]] = true
	}
	return set
}

// holds is false for an empty text.
func (s *byteSet) holds(text []byte) bool {
	for _, b := range text {
		if !s[b] {
			return false
		}
	}
	return len(text) > 0
}

var (
	nameBytes   = setOf(alphanumerics + "-_")
	hostBytes   = setOf(alphanumerics + "-_.:[]")
	targetBytes = setOf(alphanumerics + "-_.~!$&'()*+,;=:@/?%")
	digitBytes  = setOf("0123456789")
	hexBytes    = setOf("0123456789abcdefABCDEF")
)

type field struct{ name, value []byte }

// A plainHead is the head of a plain message. It points into the text that it was read from.
type plainHead struct {
	// fields leaves out those that are about one connection, and Content-Length.
	fields []field
	// size counts the head's bytes, and bodySize those of the body. hasLength says whether that was stated.
	size, bodySize int
	hasLength      bool
}

// read takes in the fields that follow a first line of that many bytes, and reports whether they are plain.
func (h *plainHead) read(text []byte, firstLine int) bool {
	*h = plainHead{fields: h.fields[:0]}
	for rest := text[firstLine+len(lineEnd):]; ; {
		line, after, isWhole := bytes.Cut(rest, []byte(lineEnd))
		if !isWhole {
			return false
		}
		rest = after
		if len(line) == 0 {
			h.size = len(text) - len(rest)
			return true
		}
		name, value, isField := bytes.Cut(line, []byte(":"))
		if !isField || !nameBytes.holds(name) || hasControl(value) || !h.add(name, bytes.Trim(value, " ")) {
			return false
		}
	}
}

func hasControl(text []byte) bool {
	for _, b := range text {
		if b < ' ' || b == 0x7f {
			return true
		}
	}
	return false
}

// add reports whether the field is plain. It gives the name the case that net/http would, in place.
func (h *plainHead) add(name, value []byte) bool {
	for i, b := range name {
		if isFirst := i == 0 || name[i-1] == '-'; isFirst && 'a' <= b && b <= 'z' || !isFirst && 'A' <= b && b <= 'Z' {
			name[i] ^= 'a' - 'A'
		}
	}
	switch string(name) {
	case "Content-Length":
		const mostDigits = 9
		if h.hasLength || !digitBytes.holds(value) || len(value) > mostDigits || len(value) > 1 && value[0] == '0' {
			return false
		}
		h.hasLength = true
		h.bodySize, _ = strconv.Atoi(string(value))
	case "Connection":
		return len(value) == len("keep-alive") && bytes.EqualFold(value, []byte("keep-alive"))
	case "Keep-Alive":
	case "Transfer-Encoding", "Te", "Trailer", "Upgrade", "Expect", "Http2-Settings", "Pragma",
		"Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization":
		return false
	default:
		h.fields = append(h.fields, field{name, value})
	}
	return true
}

func (f field) appendTo(text []byte) []byte {
	return append(append(append(append(text, f.name...), ": "...), f.value...), lineEnd...)
}

func (h *plainHead) appendLength(text []byte) []byte {
	return append(strconv.AppendInt(append(text, "Content-Length: "...), int64(h.bodySize), 10), lineEnd...)
}

// A plainRequest is the head of a plain request.
type plainRequest struct {
	plainHead
	line, method, host []byte
}

// read reports whether text begins with the whole head of a plain request.
func (r *plainRequest) read(text []byte) bool {
	line, _, isWhole := bytes.Cut(text, []byte(lineEnd))
	method, rest, _ := bytes.Cut(line, []byte(" "))
	target, version, _ := bytes.Cut(rest, []byte(" "))
	switch string(method) {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
		http.MethodOptions:
	default:
		return false
	}
	if !isWhole || string(version) != "HTTP/1.1" || !isPlainTarget(target) || !r.plainHead.read(text, len(line)) {
		return false
	}
	r.line, r.method = line, method
	hosts := 0
	for _, f := range r.fields {
		if string(f.name) == "Host" {
			r.host = f.value
			hosts++
		}
	}
	return hosts == 1 && hostBytes.holds(r.host)
}

func isPlainTarget(target []byte) bool {
	for i, b := range target {
		if b == '%' && (i+2 >= len(target) || !hexBytes.holds(target[i+1:i+3])) {
			return false
		}
	}
	return targetBytes.holds(target) && target[0] == '/'
}

// appendFor adds the head that the app gets, as prepareHeaders and appendHead would make it.
func (r *plainRequest) appendFor(text []byte, from origin) []byte {
	text = append(append(text, r.line...), lineEnd...)
	isTraced := false
	for _, f := range r.fields {
		switch string(f.name) {
		case "Forwarded", "X-Forwarded-For", "X-Forwarded-Proto":
			continue
		case "X-Real-Ip":
			if !from.trusted {
				continue
			}
		case "Traceparent":
			isTraced = true
		}
		text = f.appendTo(text)
	}
	text = append(r.appendHops(text, "Forwarded", from), "for="...)
	if from.address.Is6() {
		text = append(from.address.AppendTo(append(text, `"[`...)), `]"`...)
	} else {
		text = from.address.AppendTo(text)
	}
	text = append(append(append(text, `;host="`...), r.host...), `";proto=http`+lineEnd...)
	text = append(from.address.AppendTo(r.appendHops(text, "X-Forwarded-For", from)), lineEnd...)
	text = appendHeader(text, "X-Forwarded-Proto", "http")
	if !isTraced {
		text = append(appendTraceParent(append(text, "Traceparent: "...)), lineEnd...)
	}
	if r.hasLength || string(r.method) == http.MethodPost || string(r.method) == http.MethodPut {
		text = r.appendLength(text)
	}
	return append(text, lineEnd...)
}

// appendHops begins a field that lists hops, with those that a trusted proxy has named.
func (r *plainRequest) appendHops(text []byte, name string, from origin) []byte {
	text = append(append(text, name...), ": "...)
	for _, f := range r.fields {
		if from.trusted && string(f.name) == name {
			text = append(append(text, f.value...), ", "...)
		}
	}
	return text
}

// A plainAnswer is a plain answer, with all of its body.
type plainAnswer struct {
	plainHead
	status int
	body   []byte
}

// read reports whether text is exactly one plain answer, to a request other than HEAD.
func (a *plainAnswer) read(text []byte) bool {
	const digits = 3
	line, _, isWhole := bytes.Cut(text, []byte(lineEnd))
	rest, isHTTP11 := bytes.CutPrefix(line, []byte("HTTP/1.1 "))
	code, _, _ := bytes.Cut(rest, []byte(" "))
	if !isWhole || !isHTTP11 || hasControl(line) || len(code) != digits || !digitBytes.holds(code) {
		return false
	}
	a.status, _ = strconv.Atoi(string(code))
	hasBody := a.status >= http.StatusOK && a.status != http.StatusNoContent && a.status != http.StatusNotModified
	if !hasBody || http.StatusText(a.status) == "" || !a.plainHead.read(text, len(line)) {
		return false
	}
	a.body = text[a.size:]
	return a.hasLength && len(a.body) == a.bodySize
}

// appendTo adds the answer that the client gets.
func (a *plainAnswer) appendTo(text []byte, now time.Time) []byte {
	text = append(strconv.AppendInt(append(text, "HTTP/1.1 "...), int64(a.status), 10), ' ')
	text = append(append(text, http.StatusText(a.status)...), lineEnd...)
	isDated := false
	for _, f := range a.fields {
		isDated = isDated || string(f.name) == "Date"
		text = f.appendTo(text)
	}
	if !isDated {
		text = append(now.UTC().AppendFormat(append(text, "Date: "...), http.TimeFormat), lineEnd...)
	}
	return append(append(a.appendLength(text), lineEnd...), a.body...)
}

// skipLineEnds drops what old clients send after the body of a POST, as net/http does.
func skipLineEnds(text []byte) []byte {
	const most = 4
	for range most {
		if len(text) > 0 && strings.IndexByte(lineEnd, text[0]) >= 0 {
			text = text[1:]
		}
	}
	return text
}
