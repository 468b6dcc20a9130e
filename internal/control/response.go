package control

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/textproto"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxResponseBytes bounds a response that is read whole. The largest is the status of a pod.
const maxResponseBytes = 64 << 20

// A Response is an answer whose head has been read.
type Response struct {
	Status int
	Header textproto.MIMEHeader
	// Files are the descriptors that came with it. They are the caller's to close.
	Files []int
	Conn  *net.UnixConn

	reader *messageReader
}

func newResponse(conn *net.UnixConn, maxFiles int) *Response {
	r := &Response{Conn: conn}
	var source io.Reader = conn
	if maxFiles > 0 {
		source = &filesReader{response: r, control: make([]byte, unix.CmsgSpace(4*maxFiles))}
	}
	r.reader = newMessageReader(source)
	return r
}

// readHead reads the status and the header, and for a refusal its message too.
func (r *Response) readHead() error {
	line, err := r.reader.line()
	if err != nil {
		return ReadError(err)
	}
	version, rest, _ := strings.Cut(line, " ")
	code, _, _ := strings.Cut(rest, " ")
	r.Status, err = strconv.Atoi(code)
	if err != nil || !isHTTP1(version) {
		return ErrNotHTTP
	}
	r.Header, err = r.reader.header()
	switch {
	case err != nil:
		return ReadError(err)
	case r.Status >= StatusBadRequest:
		message, err := r.ReadBody()
		if err != nil {
			return err
		}
		return &StatusError{Status: r.Status, Message: strings.TrimSpace(string(message))}
	}
	return nil
}

// ReadBody reads the whole body. One of no stated length ends with the connection.
func (r *Response) ReadBody() (body []byte, err error) {
	r.reader.allow(maxResponseBytes)
	if isFramed(r.Header) {
		body, err = r.reader.body(r.Header)
	} else {
		body, err = io.ReadAll(r.reader.Reader)
	}
	if err != nil || r.reader.limit.N == 0 {
		return nil, ReadError(err)
	}
	return body, nil
}

// Stream gives all that follows the head, with no bound: after status 101, the other protocol.
func (r *Response) Stream() *bufio.Reader {
	r.reader.unlimit()
	return r.reader.Reader
}

// Close closes the connection.
func (r *Response) Close() { _ = r.Conn.Close() }

func (r *Response) closeFiles() {
	for _, fd := range r.Files {
		_ = unix.Close(fd)
	}
	r.Files = nil
}

// A filesReader reads a response, and keeps the descriptors that come with its first bytes.
type filesReader struct {
	response *Response
	// control is nil after the first read, so that the kernel closes any later descriptors.
	control []byte
}

func (f *filesReader) Read(data []byte) (int, error) {
	n, controlBytes, _, _, err := f.response.Conn.ReadMsgUnix(data, f.control)
	if errors.Is(err, io.EOF) {
		return 0, io.EOF
	}
	if err != nil {
		return 0, err
	}
	messages, _ := unix.ParseSocketControlMessage(f.control[:controlBytes])
	for i := range messages {
		descriptors, _ := unix.ParseUnixRights(&messages[i])
		f.response.Files = append(f.response.Files, descriptors...)
	}
	f.control = nil
	return n, nil
}
