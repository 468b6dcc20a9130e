package commands

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
)

// FuzzPublish holds that what --publish accepts is in range, and means the same when written out.
func FuzzPublish(f *testing.F) {
	for _, seed := range []string{"", "80", "8080:80", "[::1]:53:53/udp", "127.0.0.1:65535:1/TCP", "0:80", "[fe80::1%eth0]:1:1", "1:1/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		port, ok := parsePort(word)
		if !ok {
			return
		}
		host := strings.TrimPrefix(net.JoinHostPort(port.HostIP, fmt.Sprint(port.HostPort)), ":")
		again, ok := parsePort(fmt.Sprintf("%s:%d/%s", host, port.ContainerPort, port.Protocol))
		if !ok || fmt.Sprint(again) != fmt.Sprint(port) || min(port.HostPort, port.ContainerPort) < 1 || max(port.HostPort, port.ContainerPort) > 65535 {
			t.Fatalf("got %+v, and then %+v", port, again)
		}
	})
}

// FuzzTini holds that no flags change the command that follows --.
func FuzzTini(f *testing.F) {
	for _, seed := range []string{"", "-sgwvv", "-e3 -e 4 -pTERM", "-se", "-h", "--version", "-é -", "-p"} {
		f.Add(seed, "sh -c -- -s")
	}
	f.Fuzz(func(t *testing.T, flags, command string) {
		words, argv := strings.Fields(flags), strings.Split(command, " ")
		o, err := parseTini("tini", slices.Concat(words, []string{"--"}, argv))
		if err == nil && o.answer == "" && (len(o.Argv) < len(argv) || !slices.Equal(o.Argv[len(o.Argv)-len(argv):], argv)) {
			t.Fatalf("it would run %q", o.Argv)
		}
	})
}
