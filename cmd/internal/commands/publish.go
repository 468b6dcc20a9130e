package commands

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"podinit/manifest"
)

func parsePublished(words []string) (ports []manifest.Port, faults error) {
	for _, word := range words {
		port, ok := parsePort(word)
		ports = append(ports, port)
		if !ok {
			faults = errors.Join(
				faults,
				fmt.Errorf("--publish: %q is not [IP:]HOST:POD[/tcp|/udp], as in 8080:80 or [::1]:53:53/udp", word),
			)
		}
	}
	return ports, faults
}

func parsePort(word string) (port manifest.Port, ok bool) {
	word, protocol, named := strings.Cut(word, "/")
	port.Protocol = manifest.Protocol(strings.ToUpper(protocol))
	if !named {
		port.Protocol = "TCP"
	}
	colon := strings.LastIndexByte(word, ':')
	inner, innerErr := strconv.ParseUint(word[colon+1:], 10, 16)
	host := word[:max(colon, 0)]
	outer, outerErr := strconv.ParseUint(host, 10, 16)
	if address, err := netip.ParseAddrPort(host); err == nil && address.Addr().Zone() == "" {
		port.HostIP, outer, outerErr = address.Addr().String(), uint64(address.Port()), nil
	}
	port.HostPort, port.ContainerPort = int(outer), int(inner)
	return port, innerErr == nil && outerErr == nil && inner > 0 && outer > 0 &&
		(port.Protocol == "TCP" || port.Protocol == "UDP")
}
