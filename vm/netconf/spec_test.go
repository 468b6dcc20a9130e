package netconf

import (
	"fmt"
	"strings"
	"testing"
)

func describe(c Config) string {
	text := c.Address.String()
	for _, r := range c.Routes {
		text += fmt.Sprintf(" %s>%s", r.To, r.Gateway)
	}
	return strings.Join(strings.Fields(fmt.Sprintln(text, c.Servers, c.Hostname, c.Domain)), " ")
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
		got := strings.TrimSpace(fmt.Sprintf("%s dhcp=%v %s", spec.Device, spec.DHCP, describe(spec.Static)))
		if err != nil && !strings.HasPrefix(err.Error(), want) || err == nil && got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}
