package network

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// TestMain also makes this binary the servers that the tests need.
func TestMain(m *testing.M) {
	if len(os.Args) < 4 || os.Args[1] != "peer" {
		os.Exit(m.Run())
	}
	if role := clientRoles[os.Args[2]]; role != nil {
		role(os.Args[3:])
		return
	}
	if os.Args[2] == "look-up" {
		lookUp(os.Args[3])
		return
	}
	datagrams, err := net.ListenPacket("udp", os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	answer := func(query []byte) []byte { return query }
	if os.Args[2] == "dns" {
		address := netip.MustParseAddr(os.Args[4])
		answer = func(query []byte) []byte { return answerDNS(query, address, false) }
		serveStreams(os.Args[3], func(client net.Conn) { answerDNSStream(client, address) })
	} else {
		serveStreams(os.Args[3], func(client net.Conn) { _, _ = io.Copy(client, client) })
	}
	fmt.Println("listening")
	for buffer := make([]byte, 1500); ; {
		n, client, err := datagrams.ReadFrom(buffer)
		if err != nil {
			log.Fatal(err)
		}
		_, _ = datagrams.WriteTo(answer(buffer[:n]), client)
	}
}

func serveStreams(address string, serve func(client net.Conn)) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				log.Fatal(err)
			}
			go func() {
				serve(client)
				_ = client.Close()
			}()
		}
	}()
}

// answerDNS gives every name one IPv4 address, and nothing else. A name that begins with "big." gets it over TCP alone.
func answerDNS(query []byte, address netip.Addr, overTCP bool) []byte {
	const header, typeA, truncated = 12, 1, 2
	end := header
	for query[end] != 0 {
		end += int(query[end]) + 1
	}
	answer := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end+5]...)
	if query[end+2] != typeA {
		return answer
	} else if !overTCP && strings.HasPrefix(string(query[header:]), "\x03big") {
		answer[2] |= truncated
		return answer
	}
	answer[7] = 1
	return append(append(answer, 0xc0, header, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4), address.AsSlice()...)
}

func answerDNSStream(client net.Conn, address netip.Addr) {
	for size := uint16(0); binary.Read(client, binary.BigEndian, &size) == nil; {
		query := make([]byte, size)
		if _, err := io.ReadFull(client, query); err == nil {
			answer := answerDNS(query, address, true)
			_, _ = client.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
		}
	}
}

// lookUp asks for a name many times at once, and counts each result.
func lookUp(name string) {
	const askers = 20
	results := make(chan string)
	for range askers {
		go func() {
			// One resolver would merge the questions.
			addresses, err := (&net.Resolver{PreferGo: true}).LookupIP(context.Background(), "ip4", name)
			results <- fmt.Sprint(addresses, err)
		}()
	}
	counts := map[string]int{}
	for range askers {
		counts[<-results]++
	}
	fmt.Println(counts)
}

// inLab runs a script after testdata/lab.sh, and compares all that it prints.
func inLab(t *testing.T, script, want string) {
	t.Helper()
	t.Parallel()
	podtest.Need(t, "pasta", "iptables", "ip", "catatonit", "setpriv")
	if _, err := os.Stat("/dev/net/tun"); err != nil {
		podtest.Missing(t, "/dev/net/tun")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(podtest.Project(t, "scripts/sandbox.sh"), "bash", "-c", ". testdata/lab.sh\n"+script)
	cmd.Env = append(os.Environ(), "PEER="+self, "FILES="+podtest.Files(t), fmt.Sprintf("SANDBOX_TIMEOUT=%.0f",
		podtest.Timeout.Seconds()))
	out, err := cmd.CombinedOutput()
	if got, want := strings.TrimSpace(string(out)), strings.TrimSpace(want); got != want || err != nil {
		t.Errorf("the script ended with %v and printed\n%s\n--- want\n%s", err, got, want)
	}
}

// inEachNetwork runs the script with $NET and $POD, the address of the network's first pod.
func inEachNetwork(t *testing.T, script, want string) {
	t.Helper()
	t.Parallel()
	for name, address := range map[string]string{"pasta": "10.0.2.100", "bridge": "10.87.0.2"} {
		t.Run(name, func(t *testing.T) {
			inLab(t, "NET="+name+" POD="+address+"\n"+script, strings.ReplaceAll(want, "$POD", address))
		})
	}
}
