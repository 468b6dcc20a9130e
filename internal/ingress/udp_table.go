package ingress

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// BoundUDP lists the addresses to which a UDP port is bound in the calling thread's network namespace.
func BoundUDP(port int) (addresses []netip.Addr) {
	for bound := range boundUDP {
		if int(bound.Port()) == port && !slices.Contains(addresses, bound.Addr()) {
			addresses = append(addresses, bound.Addr())
		}
	}
	return addresses
}

// ChooseUDP picks the first path that leads to one of the bound addresses. If none does, it picks the first.
func ChooseUDP(paths []Path, bound []netip.Addr) Path {
	for _, path := range paths {
		// A socket on "::" takes IPv4 too. One on every address is asked on loopback, from where it replies.
		everywhere := slices.Contains(bound, netip.IPv6Unspecified()) ||
			path.Target.Is4() && slices.Contains(bound, netip.IPv4Unspecified())
		if slices.Contains(bound, path.Target) || everywhere && path.Target.IsLoopback() {
			return path
		}
	}
	return paths[0]
}

// boundUDP yields the local address of each UDP socket.
func boundUDP(yield func(netip.AddrPort) bool) {
	for _, table := range []string{"/proc/thread-self/net/udp", "/proc/thread-self/net/udp6"} {
		if !readTable(table, yield) {
			return
		}
	}
}

func readTable(name string, yield func(netip.AddrPort) bool) (more bool) {
	file, err := os.Open(name)
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		_, rest, _ := strings.Cut(lines.Text(), ": ")
		local, _, _ := strings.Cut(rest, " ")
		if bound := parseTableAddress(local); bound.IsValid() && !yield(bound) {
			return false
		}
	}
	return true
}

// parseTableAddress reads "0100007F:0035", whose address is in 32-bit words of the machine's byte order.
func parseTableAddress(text string) netip.AddrPort {
	addressText, portText, _ := strings.Cut(text, ":")
	words, addressErr := hex.DecodeString(addressText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	if addressErr != nil || portErr != nil || len(words)%4 != 0 {
		return netip.AddrPort{}
	}
	for word := range slices.Chunk(words, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(words)
	// Java binds an IPv4 address through an IPv6 socket.
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
