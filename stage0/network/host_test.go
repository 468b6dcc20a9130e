package network

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheDefaultRouteWithTheLowestMetricWins(t *testing.T) {
	const header = "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT\n"
	for routes, want := range map[string]string{
		"": "",
		"eth0 000200C0 00000000 0001 0 0 0 00FFFFFF 0 0 0\n":                                                         "",
		"* 00000000 00000000 0201 0 0 0 00000000 0 0 0\n":                                                            "",
		"wlan0 00000000 010200C0 0003 0 0 1000 00000000 0 0 0\neth0 00000000 010200C0 0003 0 0 600 00000000 0 0 0\n": "eth0",
		"tun0 00000000 00000000 0001 0 0 0 00000080 0 0 0\neth0 00000000 010200C0 0003 0 0 100 00000000 0 0 0\n":     "eth0",
	} {
		table := filepath.Join(t.TempDir(), "route")
		if err := os.WriteFile(table, []byte(header+routes), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := bestRoute(table, routeColumns{device: 0, mask: 7, metric: 6}); got != want {
			t.Errorf("got %q, want %q, from\n%s", got, want, routes)
		}
	}
}
