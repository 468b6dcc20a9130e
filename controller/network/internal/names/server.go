// Package names is the name server of a namespace's network. It answers for the namespace's Services and aliases,
// and passes other questions to the host's resolver.
package names

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"

	"podinit/controller/network/internal/topology"
)

const (
	// maxForwards bounds the questions that wait for another server, and maxStreams the clients over TCP.
	maxForwards = 256
	maxStreams  = 64
	// upstreamTimeout leaves time to try a second server before the C library, at 5 seconds, asks again.
	upstreamTimeout = 2 * time.Second
	// lastTimeout is for the last server, whose late answer is still better than none.
	lastTimeout = 10 * time.Second
	// maxAliases bounds a chain of ExternalNames, which may be a loop.
	maxAliases = 8
	// maxDatagram is the largest message over UDP that fits any link.
	maxDatagram = 1232
)

// A Server answers the pods of one network.
type Server struct {
	current   func() *topology.Topology
	upstreams func() []netip.AddrPort
	forwards  chan struct{}
}

// NewServer returns a server that calls current for each question, and upstreams for each that it passes on.
func NewServer(current func() *topology.Topology, upstreams func() []netip.AddrPort) *Server {
	return &Server{current: current, upstreams: upstreams, forwards: make(chan struct{}, maxForwards)}
}

// Serve answers in the background, until the sockets are closed.
func (s *Server) Serve(datagrams net.PacketConn, streams net.Listener) {
	servers := []*dns.Server{
		// The library wakes at each ReadTimeout, even with no question.
		{Handler: s, PacketConn: datagrams, UDPSize: maxDatagram, ReadTimeout: 24 * time.Hour},
		{Handler: s, Listener: netutil.LimitListener(streams, maxStreams)},
	}
	for _, server := range servers {
		go func() { _ = server.ActivateAndServe() }()
	}
}

// ServeDNS answers one query. The library has checked that it has one question.
func (s *Server) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	client, _ := netip.ParseAddrPort(w.RemoteAddr().String())
	transport := w.RemoteAddr().Network()
	reply := s.Answer(query, client.Addr().Unmap(), transport)
	size := dns.MaxMsgSize
	if transport == "udp" {
		size = dns.MinMsgSize
		if options := query.IsEdns0(); options != nil {
			size = min(int(options.UDPSize()), maxDatagram)
		}
	}
	reply.Truncate(size)
	_ = w.WriteMsg(reply)
}

// Answer returns the reply to a client's query, which came over "udp" or "tcp".
func (s *Server) Answer(query *dns.Msg, client netip.Addr, transport string) *dns.Msg {
	z := zone{Topology: s.current()}
	z.asker = z.PodAt(client)
	if z.asker == nil || len(query.Question) != 1 {
		return new(dns.Msg).SetRcode(query, dns.RcodeRefused)
	}
	return s.resolve(z, query, transport, 0)
}

func (s *Server) resolve(z zone, query *dns.Msg, transport string, depth int) *dns.Msg {
	question := query.Question[0]
	records, own := z.records(question.Name)
	if !own && z.ReachesOut(z.asker) {
		return s.forward(z.asker, query, transport)
	}
	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.RecursionAvailable = true, true
	if query.IsEdns0() != nil {
		reply.SetEdns0(maxDatagram, false)
	}
	if len(records) == 0 {
		reply.Rcode = dns.RcodeNameError
		return reply
	}
	if alias, isAlias := records[0].(*dns.CNAME); isAlias && question.Qtype != dns.TypeCNAME {
		if depth == maxAliases {
			return reply.SetRcode(query, dns.RcodeServerFailure)
		}
		next := query.Copy()
		next.Question[0].Name = alias.Target
		rest := s.resolve(z, next, transport, depth+1)
		reply.Answer, reply.Rcode, reply.Truncated = append(records, rest.Answer...), rest.Rcode, rest.Truncated
		return reply
	}
	reply.Answer = slices.DeleteFunc(records, func(record dns.RR) bool {
		return record.Header().Rrtype != question.Qtype && question.Qtype != dns.TypeANY
	})
	// Most clients take the first address.
	rand.Shuffle(len(reply.Answer), func(i, j int) {
		reply.Answer[i], reply.Answer[j] = reply.Answer[j], reply.Answer[i]
	})
	return reply
}

// forward asks each server in turn, as the C library does.
func (s *Server) forward(asker *topology.Pod, query *dns.Msg, transport string) *dns.Msg {
	failure := new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	select {
	case s.forwards <- struct{}{}:
		defer func() { <-s.forwards }()
	default:
		return failure
	}
	var servers []netip.AddrPort
	for _, server := range asker.Upstreams {
		servers = append(servers, netip.AddrPortFrom(server, topology.DNSPort))
	}
	if servers == nil {
		servers = s.upstreams()
	}
	for i, server := range servers {
		client := dns.Client{Net: transport, Timeout: upstreamTimeout}
		if i == len(servers)-1 {
			client.Timeout = lastTimeout
		}
		reply, _, err := client.Exchange(query, server.String())
		if err != nil {
			continue
		}
		if reply.Rcode != dns.RcodeServerFailure && reply.Rcode != dns.RcodeRefused {
			return reply
		}
		failure = reply
	}
	return failure
}
