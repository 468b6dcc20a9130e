package forward

import (
	"encoding/binary"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func descriptorOf(conn *net.UDPConn) int {
	defer func() { _ = conn.Close() }()
	file := must(conn.File())
	defer func() { _ = file.Close() }()
	return must(unix.Dup(int(file.Fd())))
}

func TestOneQueryPastTheLimitTakesThePlaceOfTheOldest(t *testing.T) {
	const limit = 1024
	loopback := &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}
	resolver, inside := must(net.ListenUDP("udp", loopback)), must(net.ListenUDP("udp", loopback))
	resolverAddress, _ := resolver.LocalAddr().(*net.UDPAddr)
	client := must(net.Dial("udp", inside.LocalAddr().String()))
	defer func() { _, _ = resolver.Close(), client.Close() }()
	if _, err := StartResolver(descriptorOf(inside),
		descriptorOf(must(net.DialUDP("udp", nil, resolverAddress)))); err != nil {
		t.Fatal(err)
	}
	_, _ = resolver.SetDeadline(time.Now().Add(time.Minute)), client.SetDeadline(time.Now().Add(time.Minute))

	const firstID = 5000
	var open [limit + 1][dnsHeaderBytes]byte
	var relay net.Addr
	for i := range open {
		binary.BigEndian.PutUint16(open[i][:], uint16(firstID+i))
		must(client.Write(open[i][:]))
		var err error
		if _, relay, err = resolver.ReadFrom(open[i][:]); err != nil {
			t.Fatal(err)
		}
	}
	// An answer to the oldest would be the first that the client reads.
	must(resolver.WriteTo(open[0][:], relay))
	for i := 1; i < len(open); i++ {
		must(resolver.WriteTo(open[i][:], relay))
		answer := make([]byte, dnsHeaderBytes)
		must(client.Read(answer))
		if id := binary.BigEndian.Uint16(answer); int(id) != firstID+i {
			t.Fatalf("the answer to query %d came as that to %d", firstID+i, id)
		}
	}
}
