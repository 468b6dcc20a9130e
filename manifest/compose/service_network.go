package compose

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

func (s *service) readNetwork() {
	s.pod.Carry("hostname", s.at.Field("hostname"))
	mode, container := s.at.Field("network_mode"), &s.template.Container
	other, isShared := strings.CutPrefix(mode.Text(), "service:")
	switch text := mode.Text(); {
	case text == "":
		for _, e := range entries(s.at.Field("networks")) {
			s.attach(e.key, e.at)
		}
	case text == "bridge" || text == "default":
		s.attach(manifest.DefaultNetwork, mode.Field(text))
	case text == "host":
		s.pod.Set("hostNetwork", mode.Made(document.Bool, "true"))
	case text == "none":
		container.NoNetwork = true
	case isShared:
		container.NetworkOf = manifest.NameFromText(other)
		if s.root.Field("services").Field(other).Field("network_mode").Text() == "host" {
			container.NetworkOf = ""
			s.pod.Set("hostNetwork", mode.Made(document.Bool, "true"))
		}
	default:
		s.Refuse(mode, "it is host, none, bridge or service:NAME", true)
	}
}

// attach puts the service on a network, under all the names that it has there.
func (s *service) attach(network string, at document.Place) {
	var aliases []string
	if !isFalse(at.Field("use_service_name_alias")) {
		aliases = append(aliases, s.key)
	}
	if name := s.at.Field("container_name"); name.Written() {
		aliases = append(aliases, name.Text())
	} else {
		s.template.AliasPrefix = s.name + "-" + s.key
	}
	for _, alias := range at.Field("aliases").Items() {
		aliases = append(aliases, alias.Text())
	}
	for _, other := range entries(s.root.Field("services")) {
		for _, link := range other.at.Field("links").Items() {
			if alias, found := strings.CutPrefix(link.Text(), s.key+":"); found && !slices.Contains(aliases, alias) {
				aliases = append(aliases, alias)
			}
		}
	}
	s.template.Attachments = append(s.template.Attachments, manifest.Attachment{Network: network, Aliases: aliases})
	internal := isTrue(s.root.Field("networks").Field(network).Field("internal"))
	declared := manifest.NamedNetwork{Name: network, Internal: internal}
	if !slices.Contains(s.result.Networks, declared) {
		s.result.Networks = append(s.result.Networks, declared)
	}
}

// readResolver reads what goes into /etc/hosts and /etc/resolv.conf.
func (s *service) readResolver() {
	hosts := s.at.Field("extra_hosts")
	// The loader gives them in no fixed order.
	byText := func(a, b document.Place) int { return cmp.Compare(a.Text(), b.Text()) }
	for _, at := range slices.SortedFunc(slices.Values(hosts.Items()), byText) {
		name, address, _ := strings.Cut(at.Text(), "=")
		if address == "host-gateway" {
			s.template.Container.HostNames = append(s.template.Container.HostNames, name)
			continue
		}
		alias := at.Made(document.Map, "").With("ip", document.String, strings.Trim(address, "[]"))
		alias.Child("hostnames", document.List, at).Push(at.Made(document.String, name))
		s.pod.Child("hostAliases", document.List, hosts).Push(alias)
	}
	config := func(at document.Place) *document.Node { return s.pod.Child("dnsConfig", document.Map, at) }
	if at := s.at.Field("dns"); at.Written() {
		config(at).Carry("nameservers", at)
		if s.pod.Has("hostNetwork") {
			setText(s.pod, "dnsPolicy", at, string(manifest.DNSNone))
		}
		for _, server := range at.Items() {
			if address, _ := netip.ParseAddr(server.Text()); address.IsLoopback() && !s.pod.Has("hostNetwork") {
				s.Warnf(server, "is ignored: the project's resolver asks other servers from outside the container")
			}
		}
	}
	if at := s.at.Field("dns_search"); at.Written() {
		config(at).Carry("searches", at)
	}
	for _, at := range s.at.Field("dns_opt").Items() {
		name, value, hasValue := strings.Cut(at.Text(), ":")
		option := at.Made(document.Map, "").With("name", document.String, name)
		if hasValue {
			option.With("value", document.String, value)
		}
		config(at).Child("options", document.List, at).Push(option)
	}
}
