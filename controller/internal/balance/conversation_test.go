package balance

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

// Each exchange is a request and its answer, after which the connection is idle.
var exchanges = [][2]string{
	{get, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhe\r\n\r"},
	{get, "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"},
	{get, "HTTP/1.1 204 No Content\r\n\r\n"},
	{get, "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"},
	{get, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\na;x=y\r\n0\r\n\r\n12345\r\n0\r\nSum: 1\r\n\r\n"},
	{"HEAD / HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"},
	{"POST / HTTP/1.0\r\nContent-Length: 3\r\n\r\nGET",
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 201 Created\r\nContent-Length: 1\r\n\r\n."},
	{"PUT / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
		"HTTP/1.1 500\r\nContent-Length: 0\r\n\r\n"},
	{"GET /" + strings.Repeat("x", 999) + " HTTP/1.1\r\nCookie: " + strings.Repeat("y", 999) + "\r\n\r\n",
		"HTTP/1.1 204 \r\n\r\n"},
}

func TestAConversationIsIdleOnlyBetweenExchanges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c conversation
		for range 3 {
			var sides [2]string
			for _, pipelined := range rapid.SliceOfN(rapid.SampledFrom(exchanges), 1, 3).Draw(t, "exchanges") {
				sides[0], sides[1] = sides[0]+pipelined[0], sides[1]+pipelined[1]
			}
			for side, feed := range []func([]byte){c.fromClient, c.fromApp} {
				for rest := sides[side]; rest != ""; {
					n := rapid.IntRange(1, len(rest)).Draw(t, "bytes")
					feed([]byte(rest[:n]))
					rest = rest[n:]
					if c.opaque || c.idle() != (side == 1 && rest == "") {
						t.Fatalf("opaque %v and idle %v before %q", c.opaque, c.idle(), rest)
					}
				}
			}
		}
	})
}

func TestWhatCannotBeFollowedIsOpaque(t *testing.T) {
	for name, sides := range map[string][2]string{
		"TLS":                    {"\x16\x03\x01", ""},
		"HTTP/2":                 {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", ""},
		"Redis":                  {"PING\r\n", ""},
		"a server's greeting":    {"", "220 ready"},
		"a tunnel":               {"CONNECT a:1 HTTP/1.1\r\n\r\n", ""},
		"an upgrade":             {get, "HTTP/1.1 101 Switching Protocols\r\n\r\n"},
		"two lengths":            {"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", ""},
		"a length and chunks":    {get, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"},
		"a length that was cut":  {"POST / HTTP/1.1\r\nContent-Length: " + strings.Repeat("0", 200) + "1\r\n\r\n", ""},
		"a bad chunk":            {get, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"},
		"a connection's login":   {"GET / HTTP/1.1\r\nAuthorization: NTLM abc\r\n\r\n", ""},
		"an answer too many":     {get, strings.Repeat("HTTP/1.1 204 No Content\r\n\r\n", 2)},
		"an unbounded pipeline":  {strings.Repeat(get, maxPipelined+1), ""},
		"an answer without HTTP": {get, "hello there, client\r\n"},
	} {
		var c conversation
		c.fromClient([]byte(sides[0]))
		if sides[1] != "" {
			c.fromApp([]byte(sides[1]))
		}
		if !c.opaque {
			t.Errorf("%s is followed", name)
		}
	}
}
