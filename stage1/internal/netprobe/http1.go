package netprobe

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
)

// ExchangeHTTP1 is the Exchange for HTTP/1.1. It is written here because net/http would bring
// TLS and HTTP/2 into the core.
func ExchangeHTTP1(_ context.Context, conn net.Conn, request *Request) (*Response, error) {
	if _, err := conn.Write(request.encode()); err != nil {
		return nil, err
	}
	return readResponse(conn)
}

func (r *Request) encode() []byte {
	text := []byte("GET " + r.Target + " HTTP/1.1\r\n")
	add := func(name, value string) {
		oneLine := strings.ReplaceAll(strings.ReplaceAll(value, "\r", " "), "\n", " ")
		text = append(text, name+": "+textproto.TrimString(oneLine)+"\r\n"...)
	}
	add("Host", r.Host)
	if agent := r.Header.Get("User-Agent"); agent != "" {
		add("User-Agent", agent)
	}
	if !strings.EqualFold(r.Header.Get("Connection"), "close") {
		add("Connection", "close")
	}
	var names []string
	for name := range r.Header {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		switch name {
		case "Host", "User-Agent":
		case "Content-Length", "Transfer-Encoding", "Trailer":
			// The request has no body.
		default:
			for _, value := range r.Header[name] {
				add(name, value)
			}
		}
	}
	return append(text, "\r\n"...)
}

// maxEncodedBody is what MaxBody takes on the wire in chunks of one byte, with room for extensions.
const maxEncodedBody = 16 * MaxBody

// readResponse reads the final response, and up to MaxBody of its body.
func readResponse(conn io.Reader) (*Response, error) {
	limited := &io.LimitedReader{R: conn, N: MaxHeader}
	reader := textproto.NewReader(bufio.NewReader(limited))
	for {
		status, header, err := readHead(reader)
		if err != nil && limited.N == 0 {
			return nil, fmt.Errorf("response headers are over %d KiB", MaxHeader>>10)
		}
		if err != nil {
			return nil, err
		}
		if isInterim := status/100 == 1 && status != 101; isInterim {
			continue
		}
		length, err := bodyLength(status, header)
		if err != nil {
			return nil, err
		}
		limited.N = maxEncodedBody
		response := &Response{Status: status, Location: header.Get("Location")}
		// A server may hold back the body of a redirect for ever, and it is not wanted.
		if !response.Redirects() {
			response.Body, response.BodyErr = readBody(reader, length)
		}
		return response, nil
	}
}

func readHead(reader *textproto.Reader) (status int, header textproto.MIMEHeader, err error) {
	line, err := reader.ReadLine()
	if err != nil {
		return 0, nil, err
	}
	version, rest, _ := strings.Cut(line, " ")
	code, _, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
	number, err := strconv.ParseUint(code, 10, 16)
	if err != nil || len(code) != 3 || !strings.HasPrefix(version, "HTTP/") {
		return 0, nil, fmt.Errorf("malformed HTTP response %q", line)
	}
	header, err = reader.ReadMIMEHeader()
	return int(number), header, err
}

// These stand for the length of a body that has no Content-Length.
const untilClose, chunked = -1, -2

func bodyLength(status int, header textproto.MIMEHeader) (int64, error) {
	encoding, length := header.Get("Transfer-Encoding"), header.Get("Content-Length")
	switch {
	case status/100 == 1 || status == 204 || status == 304:
		return 0, nil
	case strings.EqualFold(encoding, "chunked"):
		return chunked, nil
	case encoding != "":
		return 0, fmt.Errorf("unsupported transfer encoding: %q", encoding)
	case length == "":
		return untilClose, nil
	}
	number, err := strconv.ParseUint(length, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("bad Content-Length %q", length)
	}
	return int64(number), nil
}

// readBody returns what came of the body, with an error if that broke off before MaxBody.
func readBody(reader *textproto.Reader, length int64) ([]byte, error) {
	var body bytes.Buffer
	var err error
	switch length {
	case untilClose:
		_, err = body.ReadFrom(io.LimitReader(reader.R, MaxBody))
	case chunked:
		err = readChunks(&body, reader)
	default:
		_, err = io.CopyN(&body, reader.R, min(length, MaxBody))
	}
	return body.Bytes(), err
}

var errMalformedChunk = errors.New("malformed chunked encoding")

func readChunks(body *bytes.Buffer, reader *textproto.Reader) error {
	for {
		line, err := reader.ReadLine()
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(line, ";")
		size, err := strconv.ParseUint(textproto.TrimString(digits), 16, 63)
		if err != nil {
			return errMalformedChunk
		}
		_, err = io.CopyN(body, reader.R, min(int64(size), int64(MaxBody-body.Len())))
		if err != nil || size == 0 || body.Len() == MaxBody {
			return err
		}
		line, err = reader.ReadLine()
		if err != nil {
			return err
		}
		if line != "" {
			return errMalformedChunk
		}
	}
}
