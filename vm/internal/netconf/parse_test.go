package netconf

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
)

func describe(c config) string {
	text := c.address.String()
	for _, r := range c.routes {
		text += fmt.Sprintf(" %s>%s", r.to, r.gateway)
	}
	return strings.Join(strings.Fields(fmt.Sprintln(text, c.servers, c.hostname, c.domain)), " ")
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"dhcp":                          "dhcp=true invalid Prefix []",
		"off":                           "dhcp=false invalid Prefix []",
		"::::box:eth1:dhcp:192.0.2.53":  "eth1 dhcp=true invalid Prefix [192.0.2.53] box",
		"0.0.0.0:::::eth0":              "eth0 dhcp=true invalid Prefix []",
		"10.1.2.3":                      "dhcp=false 10.1.2.3/8 []",
		"192.0.2.9::192.0.2.1:28":       "dhcp=false 192.0.2.9/28 0.0.0.0/0>192.0.2.1 []",
		"[fd00::2]::[fd00::1]::::off":   "dhcp=false fd00::2/64 ::/0>fd00::1 []",
		"192.0.2.9:::255.255.0.0:b:e:":  "e dhcp=false 192.0.2.9/16 [] b",
		"192.0.2.9:::255.0.255.0":       `"255.0.255.0" is not a netmask`,
		"192.0.2.9:::33":                `"33" is not a netmask`,
		"192.0.2.9::[fd00::1]":          "the address and the gateway must both be",
		"192.0.2.9::::::dhcp":           "has both an address and dhcp",
		"::192.0.2.1":                   "needs an address",
		"192.0.2":                       `the address "192.0.2" is not an IP address`,
		"::::::dhcp:::192.0.2.1":        "names a time server",
		"fd00:1:2:3:4:5:6:7::fd00::1:0": "has too many fields",
	} {
		spec, err := Parse(text)
		got := strings.TrimSpace(fmt.Sprintf("%s dhcp=%v %s", spec.device, spec.dhcp, describe(spec.static)))
		if err != nil && !strings.HasPrefix(err.Error(), want) || err == nil && got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func asked() query { return query{kind: request, id: 7, hardware: net.HardwareAddr{2, 0, 0, 0, 0, 1}} }

// answer grants 192.0.2.9 for 800 seconds.
func answer(more ...byte) []byte {
	b := asked().encode()[:atOptions]
	b[0] = 2
	copy(b[atYours:], []byte{192, 0, 2, 9})
	return slices.Concat(b, []byte{optionType, 1, ack, optionPad, optionServer, 4, 192, 0, 2, 1, optionLease, 4, 0, 0, 3, 32}, more)
}

func edited(b []byte, at int, with ...byte) []byte {
	copy(b[at:], with)
	return b
}

type answerCase struct {
	packet []byte
	want   string
}

func answers() map[string]answerCase {
	const times, refused = " 6m40s 11m40s 13m20s", ""
	return map[string]answerCase{
		"plain":             {answer(), "192.0.2.9/24 []" + times},
		"option in parts":   {answer(optionDNS, 4, 192, 0, 2, 2, optionDomain, 2, 'a', 0, optionDNS, 4, 192, 0, 2, 3), "192.0.2.9/24 [192.0.2.2 192.0.2.3] a" + times},
		"overloaded":        {edited(answer(optionOverload, 1, 1), atFile, optionHostname, 1, 'h'), "192.0.2.9/24 [] h" + times},
		"classless routes":  {answer(optionRouter, 4, 192, 0, 2, 1, optionRoutes, 12, 9, 10, 128, 0, 0, 0, 0, 0, 192, 0, 2, 7), "192.0.2.9/24 10.128.0.0/9>0.0.0.0 0.0.0.0/0>192.0.2.7 []" + times},
		"cut routes":        {answer(optionRouter, 4, 192, 0, 2, 1, optionRoutes, 2, 24, 10), "192.0.2.9/24 0.0.0.0/0>192.0.2.1 []" + times},
		"own times":         {answer(optionRenewal, 4, 0, 0, 0, 10, optionRebinding, 4, 0, 0, 9, 0), "192.0.2.9/24 [] 10s 11m40s 13m20s"},
		"newline in a name": {answer(optionDomain, 3, 'a', '\n', 'b', optionHostname, 1, ' '), "192.0.2.9/24 []" + times},
		"cut option":        {answer(optionDNS, 255, 1), refused},
		"bad mask":          {answer(optionMask, 4, 255, 0, 255, 0), refused},
		"another's id":      {edited(answer(), atID, 1), refused},
		"another's card":    {edited(answer(), atHardware, 4), refused},
		"loopback address":  {edited(answer(), atYours, 127), refused},
		"short":             {answer()[:100], refused},
	}
}

func TestAnswers(t *testing.T) {
	for name, c := range answers() {
		got := ""
		if l, ok := asked().readAnswer(c.packet); ok {
			got = fmt.Sprint(describe(l.config), " ", l.renewal, l.rebinding, l.expiry)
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
	f.Add(append([]byte{0x45, 0, 1, 28, 27: 0}, answer()...))
	f.Fuzz(func(t *testing.T, packet []byte) {
		for _, message := range [][]byte{packet, udpPayload(packet)} {
			l, ok := asked().readAnswer(message)
			if ok && l.kind == ack && (!l.address.IsValid() || l.renewal <= 0 || l.renewal > l.rebinding || l.rebinding >= l.expiry ||
				strings.ContainsAny(l.hostname+l.domain, " \n\x00")) {
				t.Errorf("accepted %+v", l)
			}
		}
	})
}
