package ingress

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
)

var own = ParseAddresses([]string{"10.0.2.100", "fd00::100", "127.0.0.1"})

func TestAClientsOwnFamilyIsTriedFirst(t *testing.T) {
	for client, want := range map[string]string{
		"192.0.2.1":   "[{192.0.2.1 10.0.2.100} {192.0.2.1 127.0.0.1} {100::1 fd00::100} {100::1 ::1}]",
		"2001:db8::1": "[{2001:db8::1 fd00::100} {2001:db8::1 ::1} {192.0.0.8 10.0.2.100} {192.0.0.8 127.0.0.1}]",
		"::1":         "[{::1 ::1} {fd00::100 fd00::100} {127.0.0.1 127.0.0.1} {10.0.2.100 10.0.2.100}]",
	} {
		if got := fmt.Sprint(Paths(netip.MustParseAddr(client), own)); got != want {
			t.Errorf("%s: got %s", client, got)
		}
	}
}

func TestNoOutsideClientLooksLocal(t *testing.T) {
	clients := []netip.Addr{{}}
	odd := []string{"10.0.2.100", "fd00::100", "0.0.0.0", "::", "fe80::1%eth0", "224.0.0.1", "169.254.1.1"}
	for _, text := range odd {
		clients = append(clients, netip.MustParseAddr(text))
	}
	for _, client := range clients {
		for _, path := range Paths(client, own) {
			source := path.Source
			if !source.IsValid() || source.IsLoopback() || source.IsUnspecified() || slices.Contains(own, source) {
				t.Errorf("%s would come from %s", client, source)
			}
		}
	}
}
