package config

import (
	"net/netip"
	"path/filepath"
)

// serving reads what the proxy before a Knative Service needs.
func (r *configReader) serving(s setting) (settings Serving) {
	// A detached controller works in another directory.
	file := func(into *string) func(setting) { return func(s setting) { *into, _ = filepath.Abs(r.filePath(s)) } }
	addProxy := func(item setting) {
		proxy, err := netip.ParsePrefix(item.node.Value)
		if address, addressErr := netip.ParseAddr(item.node.Value); addressErr == nil {
			proxy, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			r.fail(item, "must be an address or a subnet, such as 10.0.0.0/8")
		}
		settings.TrustedProxies = append(settings.TrustedProxies, proxy)
	}
	r.fields(s, map[string]func(setting){
		"tlsCertificate": file(&settings.TLSCertificate),
		"tlsKey":         file(&settings.TLSKey),
		"trustedProxies": func(s setting) { r.items(s, addProxy) },
	})
	if (settings.TLSCertificate == "") != (settings.TLSKey == "") {
		r.fail(s, "needs both `tlsCertificate` and `tlsKey`")
	}
	return settings
}
