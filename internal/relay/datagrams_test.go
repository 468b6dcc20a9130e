package relay

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestNewClientsDisplaceIdleOnes(t *testing.T) {
	listen := func() (*net.UDPConn, *net.UDPAddr) {
		conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		address, _ := conn.LocalAddr().(*net.UDPAddr)
		return conn, address
	}
	app, appAddress := listen()
	host, hostAddress := listen()
	go func() {
		for data := make([]byte, 8); ; {
			n, client, err := app.ReadFromUDP(data)
			if err != nil {
				return
			}
			_, _ = app.WriteToUDP(data[:n], client)
		}
	}()
	go (&Limits{flows: make(chan struct{}, 4)}).Datagrams(host, func(netip.Addr) *Flow {
		conn, _ := net.DialUDP("udp", nil, appAddress)
		return &Flow{App: conn}
	})
	for i := range 50 {
		client, _ := listen()
		_ = client.SetDeadline(time.Now().Add(time.Minute))
		_, _ = client.WriteToUDP([]byte("ask"), hostAddress)
		if _, err := client.Read(make([]byte, 8)); err != nil {
			t.Fatalf("client %d: %v", i, err)
		}
	}
}

func TestAnIPv6DatagramCannotPassForOneFromLoopback(t *testing.T) {
	source := netip.MustParseAddr("::ffff:127.0.0.1")
	for asked, want := range map[string]bool{"::ffff:127.0.0.1": false, "2001:db8::2": true} {
		control := unix.PktInfo6(&unix.Inet6Pktinfo{Addr: netip.MustParseAddr(asked).As16()})
		if got := posesAsIPv4(source, control); got != want {
			t.Errorf("to %s: got %t", asked, got)
		}
	}
}
