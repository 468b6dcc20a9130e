package control

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"net/textproto"
	"strconv"
	"strings"
)

// The statuses that the control sockets use.
const (
	StatusContinue           = 100
	StatusSwitchingProtocols = 101
	StatusOK                 = 200
	StatusNoContent          = 204
	StatusBadRequest         = 400
	StatusUnauthorized       = 401
	StatusForbidden          = 403
	StatusNotFound           = 404
	StatusConflict           = 409
	StatusPreconditionFailed = 412
	StatusNotImplemented     = 501
	StatusServiceUnavailable = 503
)

func statusText(status int) string {
	switch status {
	case StatusContinue:
		return "Continue"
	case StatusSwitchingProtocols:
		return "Switching Protocols"
	case StatusOK:
		return "OK"
	case StatusNoContent:
		return "No Content"
	case StatusBadRequest:
		return "Bad Request"
	case StatusUnauthorized:
		return "Unauthorized"
	case StatusForbidden:
		return "Forbidden"
	case StatusNotFound:
		return "Not Found"
	case StatusConflict:
		return "Conflict"
	case StatusPreconditionFailed:
		return "Precondition Failed"
	case StatusNotImplemented:
		return "Not Implemented"
	case StatusServiceUnavailable:
		return "Service Unavailable"
	}
	return ""
}

// maxHeadBytes bounds a message's first line and header, which take many times their size once parsed.
const maxHeadBytes = 64 << 10

var errMalformed = errors.New("malformed HTTP message")

// A messageReader reads requests or responses. Its limit makes the connection seem
// to end, so that no parser can take more than it has been allowed.
type messageReader struct {
	*bufio.Reader
	limit io.LimitedReader
}

func newMessageReader(conn io.Reader) *messageReader {
	r := &messageReader{limit: io.LimitedReader{R: conn, N: maxHeadBytes}}
	r.Reader = bufio.NewReader(&r.limit)
	return r
}

// allow raises the limit, from that on a head to that on the whole message.
func (r *messageReader) allow(messageBytes int64) { r.limit.N += messageBytes - maxHeadBytes }

// unlimit is for the stream that follows a message, whose reader has bounds of its own.
func (r *messageReader) unlimit() { r.limit.N = math.MaxInt64 }

// line reads a line, without its end. Unlike textproto, it refuses one that is cut short.
func (r *messageReader) line() (string, error) {
	line, err := r.ReadString('\n')
	return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), err
}

func (r *messageReader) header() (textproto.MIMEHeader, error) {
	return textproto.NewReader(r.Reader).ReadMIMEHeader()
}

// isFramed reports whether a header says where its body ends.
func isFramed(header textproto.MIMEHeader) bool {
	return header["Transfer-Encoding"] != nil || header["Content-Length"] != nil
}

// body reads the body that a header announces, if any. Memory grows with what
// has arrived, and never with what is announced.
func (r *messageReader) body(header textproto.MIMEHeader) ([]byte, error) {
	var body bytes.Buffer
	var err error
	encodings, lengths := header["Transfer-Encoding"], header["Content-Length"]
	switch {
	case len(encodings)+len(lengths) > 1:
		err = errMalformed
	case len(encodings) == 1 && strings.EqualFold(encodings[0], "chunked"):
		err = r.copyChunks(&body)
	case len(encodings) == 1:
		err = errMalformed
	case len(lengths) == 1:
		_, err = r.copySized(&body, lengths[0], 10)
	}
	return body.Bytes(), err
}

// copySized copies as many bytes as size says, in that base.
func (r *messageReader) copySized(body *bytes.Buffer, size string, base int) (copied int64, err error) {
	length, err := strconv.ParseUint(size, base, 63)
	if err != nil {
		return 0, errMalformed
	}
	return io.CopyN(body, r.Reader, int64(length))
}

// copyChunks decodes a chunked body. It skips the chunks' extensions and the trailer.
func (r *messageReader) copyChunks(body *bytes.Buffer) error {
	for {
		line, err := r.line()
		if err != nil {
			return err
		}
		size, _, _ := strings.Cut(line, ";")
		copied, err := r.copySized(body, strings.TrimRight(size, " \t"), 16)
		if err != nil {
			return err
		}
		line, err = r.line()
		for copied == 0 && err == nil && line != "" {
			line, err = r.line()
		}
		switch {
		case err != nil || copied == 0:
			return err
		case line != "":
			return errMalformed
		}
	}
}

// appendHead appends a message's first line and its fields, which are as in "Host: pod".
func appendHead(out []byte, first string, fields ...string) []byte {
	out = append(out, first+"\r\n"...)
	for _, field := range fields {
		out = append(out, field+"\r\n"...)
	}
	return append(out, "\r\n"...)
}

func responseHead(status int, fields ...string) []byte {
	return appendHead(nil, "HTTP/1.1 "+strconv.Itoa(status)+" "+statusText(status), fields...)
}

func contentLength(body []byte) string { return "Content-Length: " + strconv.Itoa(len(body)) }

func isHTTP1(version string) bool { return version == "HTTP/1.1" || version == "HTTP/1.0" }
