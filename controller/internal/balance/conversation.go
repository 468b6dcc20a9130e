package balance

import (
	"bytes"
	"strconv"
)

// A conversation follows the framing of HTTP/1 in both directions, only to know
// when no request is open. net/http cannot serve here: it reads for itself, and
// would rewrite what it passes on. Anything doubtful makes the conversation opaque.
type conversation struct {
	requests, answers framer
	// open has an entry for each request that lacks its whole answer: whether it is a HEAD.
	open []bool
	// opaque: another protocol, or one that has been upgraded.
	opaque bool
	// ended: the client has no more to say.
	ended bool
}

const (
	// maxLine is enough for the lines that frame a message. The middle of a longer one is dropped.
	maxLine      = 128
	maxPipelined = 256
)

type framerState int

const (
	inStartLine framerState = iota
	inHeaders
	inBody
	inChunkSize
	inChunk
	inTrailers
)

// A framer follows the messages of one direction.
type framer struct {
	state framerState
	line  []byte
	// left is what remains of a body or a chunk.
	left           uint64
	sized, chunked bool
	// status is an answer's.
	status int
}

func (c *conversation) idle() bool {
	between := func(f *framer) bool { return f.state == inStartLine && len(f.line) == 0 }
	return !c.opaque && !c.ended && len(c.open) == 0 && between(&c.requests) && between(&c.answers)
}

func (c *conversation) fromClient(data []byte) {
	c.follow(&c.requests, data)
	// Most other protocols show at once, by a first byte that begins no method.
	if f := &c.requests; f.state == inStartLine && len(f.line) > 0 && (f.line[0] < 'A' || f.line[0] > 'Z') &&
		f.line[0] != '\r' {
		c.opaque = true
	}
}

func (c *conversation) fromApp(data []byte) {
	c.opaque = c.opaque || len(c.open) == 0
	c.follow(&c.answers, data)
}

func (c *conversation) follow(f *framer, data []byte) {
	for len(data) > 0 && !c.opaque {
		if f.state == inBody || f.state == inChunk {
			n := min(f.left, uint64(len(data)))
			data, f.left = data[n:], f.left-n
			if f.left == 0 && f.state == inBody {
				c.endMessage(f)
			} else if f.left == 0 {
				f.state = inChunkSize
			}
			continue
		}
		part, rest, whole := bytes.Cut(data, []byte("\n"))
		data, f.line = rest, append(f.line, part...)
		if len(f.line) > maxLine {
			f.line = append(f.line[:maxLine/2], f.line[len(f.line)-maxLine/2:]...)
			f.line[maxLine/2] = 0
		}
		if whole {
			line := bytes.TrimSuffix(f.line, []byte("\r"))
			f.line = f.line[:0]
			c.opaque = !c.takeLine(f, line)
		}
	}
}

// takeLine reports whether the line is understood.
func (c *conversation) takeLine(f *framer, line []byte) bool {
	switch {
	case f.state == inStartLine && f == &c.requests:
		return len(line) == 0 || c.beginRequest(line)
	case f.state == inStartLine:
		return c.beginAnswer(line)
	case f.state == inHeaders && len(line) > 0:
		return f.takeHeader(line)
	case f.state == inHeaders:
		return c.beginBody(f)
	case f.state == inChunkSize:
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(digits), 16, 62)
		f.state, f.left = inChunk, size+uint64(len("\r\n"))
		if size == 0 {
			f.state = inTrailers
		}
		return err == nil
	case len(line) == 0:
		c.endMessage(f)
	}
	return true
}

func (c *conversation) beginRequest(line []byte) bool {
	c.requests.state, c.open = inHeaders, append(c.open, bytes.HasPrefix(line, []byte("HEAD ")))
	return bytes.HasSuffix(line[:len(line)-1], []byte(" HTTP/1.")) && !bytes.HasPrefix(line, []byte("CONNECT ")) &&
		len(c.open) <= maxPipelined
}

func (c *conversation) beginAnswer(line []byte) bool {
	if len(c.open) == 0 || len(line) < len("HTTP/1.1 200") || !bytes.HasPrefix(line, []byte("HTTP/1.")) {
		return false
	}
	c.answers.state = inHeaders
	c.answers.status, _ = strconv.Atoi(string(line[len("HTTP/1.1 "):len("HTTP/1.1 200")]))
	return c.answers.status >= 100 && c.answers.status != 101
}

func (f *framer) takeHeader(line []byte) bool {
	name, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimSpace(value)
	switch {
	case bytes.EqualFold(name, []byte("content-length")):
		size, err := strconv.ParseUint(string(value), 10, 62)
		understood := err == nil && !f.sized
		f.left, f.sized = size, true
		return understood
	case bytes.EqualFold(name, []byte("transfer-encoding")):
		f.chunked = true
		return bytes.EqualFold(value, []byte("chunked"))
	}
	// These schemes authenticate a connection, so it must stay where it is.
	return !bytes.EqualFold(name, []byte("authorization")) ||
		!bytes.HasPrefix(value, []byte("NTLM")) && !bytes.HasPrefix(value, []byte("Negotiate"))
}

func (c *conversation) beginBody(f *framer) bool {
	answer := f == &c.answers
	switch {
	case f.sized && f.chunked:
		return false
	case answer && f.status < 200:
		*f = framer{line: f.line}
	case answer && (c.open[0] || f.status == 204 || f.status == 304):
		c.endMessage(f)
	case f.chunked:
		f.state = inChunkSize
	case f.left > 0:
		f.state = inBody
	case answer && !f.sized:
		// The body lasts as long as the connection.
		f.state, f.left = inBody, 1<<62
	default:
		c.endMessage(f)
	}
	return true
}

func (c *conversation) endMessage(f *framer) {
	*f = (framer{line: f.line})
	if f == &c.answers {
		c.open = append(c.open[:0], c.open[1:]...)
	}
}
