package netd

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// Offsets of RFC 2131, and options of RFC 2132 and RFC 3442.
const (
	atYours = 16

	optionPad, optionMask, optionRouter, optionDNS, optionHostname, optionDomain = 0, 1, 3, 6, 12, 15
	optionLease, optionType, optionServer, optionRenewal, optionRebinding        = 51, 53, 54, 58, 59
	optionOverload, optionRoutes, optionEnd                                      = 52, 121, 255
)

// answer grants 192.0.2.9 for 800 seconds.
func answer(more ...byte) []byte {
	header := []byte{2, 1, 6, atYours: 192, 0, 2, 9, atCookie: 0x63, 0x82, 0x53, 0x63}
	options := []byte{
		optionType, 1, byte(dhcpv4.MessageTypeAck), optionPad,
		optionServer, 4, 192, 0, 2, 1,
		optionLease, 4, 0, 0, 3, 32,
	}
	return slices.Concat(header, options, more, []byte{optionEnd})
}

func edited(packet []byte, at int, with ...byte) []byte {
	copy(packet[at:], with)
	return packet
}

// withOptionsInHeader puts one name server in the file field, and another in sname.
func withOptionsInHeader(packet []byte) []byte {
	edited(packet, atFile, optionDNS, 4, 192, 0, 2, 3, optionEnd)
	return edited(packet, atServerName, optionDNS, 4, 192, 0, 2, 4, optionEnd)
}

func read(packet []byte) (lease, bool) {
	message, err := dhcpv4.FromBytes(unfold(packet))
	if err != nil {
		return lease{}, false
	}
	return readAnswer(dhcpv4.MessageTypeRequest, message)
}

func describe(l lease) string {
	text := fmt.Sprintln(l.Address, l.Routes, l.Servers, l.Hostname, l.Domain, l.renewal, l.rebinding, l.expiry)
	return strings.Join(strings.Fields(text), " ")
}

type answerCase struct {
	packet []byte
	want   string
}

func answers() map[string]answerCase {
	const times, refused = " 6m40s 11m40s 13m20s", ""
	return map[string]answerCase{
		"plain": {answer(), "192.0.2.9/24 [] []" + times},
		"option in parts": {
			answer(optionDNS, 4, 192, 0, 2, 2, optionDomain, 2, 'a', 0, optionDNS, 4, 192, 0, 2, 3),
			"192.0.2.9/24 [] [192.0.2.2 192.0.2.3] a" + times,
		},
		"classless routes": {
			answer(optionRouter, 4, 192, 0, 2, 1, optionRoutes, 12, 9, 10, 128, 0, 0, 0, 0, 0, 192, 0, 2, 7),
			"192.0.2.9/24 [{10.128.0.0/9 0.0.0.0} {0.0.0.0/0 192.0.2.7}] []" + times,
		},
		"cut routes": {
			answer(optionRouter, 4, 192, 0, 2, 1, optionRoutes, 2, 24, 10),
			"192.0.2.9/24 [{0.0.0.0/0 192.0.2.1}] []" + times,
		},
		"own times": {
			answer(optionRenewal, 4, 0, 0, 0, 10, optionRebinding, 4, 0, 0, 9, 0),
			"192.0.2.9/24 [] [] 10s 11m40s 13m20s",
		},
		"newline in a name": {
			answer(optionDomain, 3, 'a', '\n', 'b', optionHostname, 1, ' '),
			"192.0.2.9/24 [] []" + times,
		},
		// RFC 2132, 9.3, and RFC 3396, 5: the options field comes first, then file, and then sname.
		"options in both fields": {
			withOptionsInHeader(answer(optionOverload, 1, 3, optionDNS, 4, 192, 0, 2, 2)),
			"192.0.2.9/24 [] [192.0.2.2 192.0.2.3 192.0.2.4]" + times,
		},
		"options in file":  {withOptionsInHeader(answer(optionOverload, 1, 1)), "192.0.2.9/24 [] [192.0.2.3]" + times},
		"options in sname": {withOptionsInHeader(answer(optionOverload, 1, 2)), "192.0.2.9/24 [] [192.0.2.4]" + times},
		"names in both":    {withOptionsInHeader(answer()), "192.0.2.9/24 [] []" + times},
		"cut in file":      {edited(answer(optionOverload, 1, 1), atFile, optionDNS, 255), refused},
		"cut option":       {answer(optionDNS, 255, 1), refused},
		"bad mask":         {answer(optionMask, 4, 255, 0, 255, 0), refused},
		"loopback address": {edited(answer(), atYours, 127), refused},
		"short":            {answer()[:100], refused},
	}
}

func TestAnswers(t *testing.T) {
	for name, c := range answers() {
		got := ""
		if l, usable := read(c.packet); usable {
			got = describe(l)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	for _, c := range answers() {
		f.Add(c.packet)
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		l, usable := read(packet)
		if !usable || l.refused {
			return
		}
		inOrder := 0 < l.renewal && l.renewal <= l.rebinding && l.rebinding < l.expiry
		if !l.Address.IsValid() || !inOrder || strings.ContainsAny(l.Hostname+l.Domain, " \n\x00") {
			t.Errorf("accepted %+v", l)
		}
	})
}
