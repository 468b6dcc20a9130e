package names

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"podinit/controller/network/internal/topology"
	"podinit/manifest"
)

func TestAnswers(t *testing.T) {
	pod := func(name, address string, ready bool, attachments ...manifest.Attachment) *topology.Pod {
		return &topology.Pod{Name: name, Address: netip.MustParseAddr(address), Ready: ready, Attachments: attachments}
	}
	on := func(network string, aliases ...string) manifest.Attachment {
		return manifest.Attachment{Network: network, Aliases: aliases}
	}
	alias := func(name, target string) *topology.Service {
		return &topology.Service{Service: &manifest.Service{Name: name, Type: manifest.ExternalName, ExternalName: target}}
	}
	network := &topology.Topology{
		Namespace: "shop",
		Subnet:    netip.MustParsePrefix("10.86.0.0/16"),
		Networks:  []manifest.NamedNetwork{{Name: "back", Internal: true}},
		Pods: []*topology.Pod{
			pod("proxy-1", "10.86.16.1", true, on("front", "proxy")),
			pod("api-1", "10.86.16.2", true, on("front", "api"), on("back", "api", "My_API.internal")),
			pod("api-2", "10.86.16.3", false, on("front", "api"), on("back", "api")),
			pod("db-1", "10.86.16.4", false, on("back", "db")),
		},
		Services: []*topology.Service{
			{Service: &manifest.Service{Name: "dev"}, Address: netip.MustParseAddr("10.86.0.10")},
			alias("old", "dev.shop.svc.cluster.local"),
			alias("loop", "loop.shop.svc.cluster.local"),
		},
	}
	// With no upstream, a question that is passed on fails.
	server := NewServer(func() *topology.Topology { return network }, func() []netip.AddrPort { return nil })
	const proxy, api, db, passedOn = "10.86.16.1", "10.86.16.2", "10.86.16.4", "SERVFAIL"
	for _, test := range []struct{ client, kind, name, want string }{
		{proxy, "A", "api", "10.86.16.2"},
		{proxy, "A", "API.front", "10.86.16.2"},
		{proxy, "A", "api-2", "10.86.16.3"},
		{proxy, "AAAA", "api", "NOERROR"},
		{proxy, "A", "db", passedOn},
		{proxy, "A", "my_api.internal", passedOn},
		{proxy, "PTR", "4.16.86.10.in-addr.arpa", "NXDOMAIN"},
		{api, "PTR", "4.16.86.10.in-addr.arpa", "db-1."},
		{api, "A", "db", "10.86.16.4"},
		{api, "A", "db.shop.svc.cluster.local", "10.86.16.4"},
		{db, "A", "my_api.internal", "10.86.16.2"},
		{db, "A", "proxy", "NXDOMAIN"},
		{db, "A", "example.org", "NXDOMAIN"},
		{api, "A", "dev", "10.86.0.10"},
		{api, "A", "go.dev", passedOn},
		{api, "A", "dev.other.svc.cluster.local", "NXDOMAIN"},
		{api, "A", "10-86-16-1.shop.pod.cluster.local", "10.86.16.1"},
		{api, "A", "old", "10.86.0.10 dev.shop.svc.cluster.local."},
		{api, "A", "loop", "SERVFAIL"},
		{"10.86.16.9", "A", "api", "REFUSED"},
	} {
		query := new(dns.Msg).SetQuestion(test.name+".", dns.StringToType[test.kind])
		reply := server.Answer(query, netip.MustParseAddr(test.client), "udp")
		got := dns.RcodeToString[reply.Rcode]
		if reply.Rcode == dns.RcodeSuccess && len(reply.Answer) > 0 {
			var values []string
			for _, record := range reply.Answer {
				values = append(values, dns.Field(record, 1))
			}
			slices.Sort(values)
			got = strings.Join(values, " ")
		}
		if got != test.want {
			t.Errorf("%s asks for %s %s: got %s, want %s", test.client, test.kind, test.name, got, test.want)
		}
	}
}
