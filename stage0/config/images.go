package config

import (
	"net/url"
	"strings"

	"podinit/image"
)

func (r *configReader) imageLimits(s setting, options *image.Options) {
	r.fields(s, map[string]func(setting){
		"maxBytes":   func(s setting) { options.MaxBytes = r.quantity(s) },
		"maxEntries": func(s setting) { options.MaxEntries = r.quantity(s) },
	})
}

func (r *configReader) registries(s setting) map[string]image.Registry {
	all := map[string]image.Registry{}
	r.entries(s, func(key, value setting) {
		name, valid := image.RegistryName(key.node.Value)
		if _, taken := all[name]; taken {
			r.fail(key, "is another spelling of "+name+", which is given already")
		} else if !valid {
			r.fail(key, "a registry is named HOST or HOST:PORT, with no scheme or path")
		}
		all[name] = r.registry(value)
	})
	return all
}

func (r *configReader) registry(s setting) (registry image.Registry) {
	r.fields(s, map[string]func(setting){
		"mirrors": func(s setting) {
			r.items(s, func(item setting) { registry.Mirrors = append(registry.Mirrors, r.mirror(item)) })
		},
		"mirrorsOnly": func(s setting) { registry.MirrorsOnly = r.boolean(s) },
		"plainHTTP":   func(s setting) { registry.PlainHTTP = r.boolean(s) },
		"caFile":      func(s setting) { registry.CAFile = r.filePath(s) },
	})
	if registry.MirrorsOnly && len(registry.Mirrors) == 0 {
		r.fail(s, "has mirrorsOnly, but no mirrors")
	}
	return registry
}

func (r *configReader) mirror(s setting) *url.URL {
	address, err := url.Parse(s.node.Value)
	if err != nil {
		address = &url.URL{}
	}
	_, validHost := image.RegistryName(address.Host)
	switch {
	case address.User != nil:
		r.fail(s, "must not hold a login; store that with `docker login "+address.Host+"`")
	case !validHost || (address.Scheme != "https" && address.Scheme != "http") || strings.ContainsAny(s.node.Value, "?#"):
		r.fail(s, "must be https://HOST or http://HOST, with an optional port and path")
	}
	// Other tools want the API's own prefix written out.
	address.Path = strings.TrimPrefix(address.Path+"/", "/v2/")
	return address
}
