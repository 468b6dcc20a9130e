package config

import (
	"fmt"
	"testing"
)

func TestACertificateNeedsItsKey(t *testing.T) {
	config, err := Parse("/etc/c.yaml", []byte("serving: {tlsCertificate: a.pem, tlsKey: /b.pem}"))
	if got := config.Serving.TLSCertificate + " " + config.Serving.TLSKey; err != nil || got != "/etc/a.pem /b.pem" {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = Parse("c", []byte("serving: {tlsCertificate: a.pem}"))
	if err == nil || err.Error() != "c:1:1: serving: needs both `tlsCertificate` and `tlsKey`" {
		t.Errorf("got %v", err)
	}
}

func TestTrustedProxiesAreAddressesOrSubnets(t *testing.T) {
	config, err := Parse("c", []byte(`serving: {trustedProxies: [10.0.0.0/8, "2001:db8::1"]}`))
	if got := fmt.Sprint(config.Serving.TrustedProxies); err != nil || got != "[10.0.0.0/8 2001:db8::1/128]" {
		t.Errorf("got %s, %v", got, err)
	}
	_, err = Parse("c", []byte("serving: {trustedProxies: [lb.example]}"))
	want := "c:1:28: serving.trustedProxies[0]: must be an address or a subnet, such as 10.0.0.0/8"
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}
