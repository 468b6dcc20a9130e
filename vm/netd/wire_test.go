package netd

import (
	"context"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"

	"podinit/internal/report"
	"podinit/vm/netconf"
)

// answerOnWire grants every query that reaches the interface "far", with a name server in the file
// field. It sends the type of each query, and the source address in its IP header, to heard.
func answerOnWire(t *testing.T, heard chan<- string) {
	conn, err := nclient4.NewRawUDPConn("far", nclient4.ServerPort)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buffer := make([]byte, nclient4.MaxMessageSize); ; {
			n, source, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			query, err := dhcpv4.FromBytes(buffer[:n])
			if err != nil {
				continue
			}
			heard <- fmt.Sprint(query.MessageType(), " from ", source)
			reply, _ := dhcpv4.FromBytes(answer(optionOverload, 1, inFile))
			reply.TransactionID, reply.ClientHWAddr = query.TransactionID, query.ClientHWAddr
			if query.MessageType() == dhcpv4.MessageTypeDiscover {
				reply.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeOffer))
			}
			client := &net.UDPAddr{IP: net.IPv4bcast, Port: nclient4.ClientPort}
			_, _ = conn.WriteTo(withOptionsInHeader(reply.ToBytes()), client)
		}
	}()
}

// RFC 2131, 4.1: until a client has its address, the source address of what it broadcasts must be 0.
// Through a UDP socket, the kernel would put the first interface's address there.
func TestASecondInterfaceAsksFromNoAddress(t *testing.T) {
	if !isolated(t) {
		return
	}
	shell(t, `ip link add eth0 type veth peer name other; ip link set other up
		ip link set eth0 up; ip addr add 198.51.100.2/24 dev eth0; ip route add default via 198.51.100.1
		ip link add eth1 type veth peer name far; ip link set far up`)
	heard := make(chan string, 100)
	answerOnWire(t, heard)
	var resolvConf string
	d := &daemon{reporter: report.New(io.Discard, report.Options{})}
	d.writeResolver = func(text []byte) error {
		resolvConf = string(text)
		return nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := d.configure(ctx, []netconf.Spec{{Device: "eth1", DHCP: true}}); err != nil {
		t.Fatal(err)
	}
	// A query may have been repeated.
	seen := map[string]bool{}
	for len(heard) > 0 {
		seen[<-heard] = true
	}
	if len(seen) != 2 || !seen["DISCOVER from 0.0.0.0:68"] || !seen["REQUEST from 0.0.0.0:68"] {
		t.Errorf("the server heard %v", seen)
	}
	if resolvConf != "nameserver 192.0.2.3\n" {
		t.Errorf("the name server in the file field gave %q", resolvConf)
	}
}
