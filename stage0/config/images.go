package config

import (
	"net/url"
	"strings"

	"podinit/image"
	"podinit/internal/document"
)

// imagesSection limits each image, unpacked.
type imagesSection struct {
	MaxBytes   amount `json:"maxBytes"`
	MaxEntries amount `json:"maxEntries"`
}

// registrySection holds the settings of one registry.
type registrySection struct {
	CAFile      filePath `json:"caFile"`
	Mirrors     mirrors  `json:"mirrors"`
	MirrorsOnly bool     `json:"mirrorsOnly"`
	PlainHTTP   bool     `json:"plainHTTP"`
}

// registries is keyed by what image.RegistryName returns.
type registries map[string]image.Registry

func (all *registries) Decode(d *document.Decoder, at document.Place) {
	*all = registries{}
	for _, e := range d.Entries(at) {
		key := document.KeyPlace(at, e)
		name, valid := image.RegistryName(e.Key)
		if _, taken := (*all)[name]; taken {
			d.Errorf(key, "is another spelling of %s, which is given already", name)
		} else if !valid {
			d.Errorf(key, "a registry is named HOST or HOST:PORT, with no scheme or path")
		}
		var section registrySection
		d.Decode(at.Enter(e), &section)
		if section.MirrorsOnly && len(section.Mirrors) == 0 && !d.Doubtful(key, "mirrors") {
			d.Errorf(key, "has mirrorsOnly, but no mirrors")
		}
		(*all)[name] = image.Registry{
			Mirrors:     section.Mirrors,
			MirrorsOnly: section.MirrorsOnly,
			PlainHTTP:   section.PlainHTTP,
			CAFile:      string(section.CAFile),
		}
	}
}

// mirrors are the addresses to try before a registry itself.
type mirrors []*url.URL

func (m *mirrors) Decode(d *document.Decoder, at document.Place) {
	for _, item := range d.Elements(at) {
		address, err := url.Parse(item.Text())
		if err != nil {
			address = &url.URL{}
		}
		_, validHost := image.RegistryName(address.Host)
		isHTTP := address.Scheme == "https" || address.Scheme == "http"
		switch {
		case address.User != nil:
			d.Errorf(item, "must not hold a login; store that with `docker login %s`", address.Host)
		case !validHost || !isHTTP || strings.ContainsAny(item.Text(), "?#"):
			d.Errorf(item, "must be https://HOST or http://HOST, with an optional port and path")
		}
		// Other tools want the API's own prefix written out.
		address.Path = strings.TrimPrefix(address.Path+"/", "/v2/")
		*m = append(*m, address)
	}
}
