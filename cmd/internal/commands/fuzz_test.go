package commands

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

// FuzzPublish holds that what --publish accepts is in range, and means the same when written out.
func FuzzPublish(f *testing.F) {
	for _, seed := range []string{
		"", "80", "8080:80", "[::1]:53:53/udp", "127.0.0.1:65535:1/TCP", "0:80", "[fe80::1%eth0]:1:1", "1:1/",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		port, ok := parsePort(word)
		if !ok {
			return
		}
		host := strings.TrimPrefix(net.JoinHostPort(port.HostIP, fmt.Sprint(port.HostPort)), ":")
		again, ok := parsePort(fmt.Sprintf("%s:%d/%s", host, port.ContainerPort, port.Protocol))
		inRange := min(port.HostPort, port.ContainerPort) >= 1 && max(port.HostPort, port.ContainerPort) <= 65535
		if !ok || fmt.Sprint(again) != fmt.Sprint(port) || !inRange {
			t.Fatalf("got %+v, and then %+v", port, again)
		}
	})
}
