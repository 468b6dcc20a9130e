package config

import (
	"net/netip"
	"reflect"

	"podinit/internal/document"
)

// servingSection is what the proxy in front of a Knative Service needs.
type servingSection struct {
	TLSCertificate filePath `json:"tlsCertificate"`
	TLSKey         filePath `json:"tlsKey"`
	TrustedProxies subnets  `json:"trustedProxies"`
}

func (s *servingSection) Decode(d *document.Decoder, at document.Place) {
	d.Fields(at, reflect.ValueOf(s).Elem())
	if (s.TLSCertificate == "") != (s.TLSKey == "") && !d.SilencedInside(at) {
		d.Errorf(at, "needs both `tlsCertificate` and `tlsKey`")
	}
}

// subnets may be written as single addresses too.
type subnets []netip.Prefix

func (s *subnets) Decode(d *document.Decoder, at document.Place) {
	for _, item := range d.Elements(at) {
		subnet, err := netip.ParsePrefix(item.Text())
		if address, addressErr := netip.ParseAddr(item.Text()); addressErr == nil {
			subnet, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			d.Errorf(item, "must be an address or a subnet, such as 10.0.0.0/8")
		}
		*s = append(*s, subnet)
	}
}
