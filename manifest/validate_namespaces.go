package manifest

import (
	"cmp"
	"net/netip"
	"strings"

	"podinit/internal/document"
)

// checkResolver also keeps each value to one word of /etc/hosts or /etc/resolv.conf.
func (v *validator) checkResolver() {
	const mostNameservers, mostSearches = 3, 32
	for i, alias := range v.pod.HostAliases {
		at := v.pod.at.Field("hostAliases").Index(i)
		v.checkIP(at.Field("ip"), alias.IP)
		for j, name := range alias.Hostnames {
			if !isAnyCaseDomainName(name) {
				v.Errorf(at.Field("hostnames").Index(j), "%q is not a host's name", name)
			}
		}
	}
	at, config := v.pod.at.Field("dnsConfig"), cmp.Or(v.pod.DNSConfig, &DNSConfig{})
	if len(config.Nameservers) > mostNameservers {
		v.Errorf(at.Field("nameservers"), "resolvers read at most %d", mostNameservers)
	} else if len(config.Nameservers) == 0 && v.pod.DNSPolicy == DNSNone {
		v.Errorf(at.Field("nameservers"), "is required with `dnsPolicy: None`")
	}
	for i, server := range config.Nameservers {
		v.checkIP(at.Field("nameservers").Index(i), server)
	}
	if len(config.Searches) > mostSearches {
		v.Errorf(at.Field("searches"), "has more than %d domains", mostSearches)
	}
	for i, domain := range config.Searches {
		if domain != "." && !isAnyCaseDomainName(strings.ReplaceAll(strings.TrimSuffix(domain, "."), "_", "a")) {
			v.Errorf(at.Field("searches").Index(i), "%q is not a domain", domain)
		}
	}
	for i, option := range config.Options {
		at := at.Field("options").Index(i)
		if option.Name == "" || !isOneWord(option.Name) {
			v.Errorf(at.Field("name"), "must be one word, such as ndots")
		}
		if option.Value != nil && !isOneWord(*option.Value) {
			v.Errorf(at.Field("value"), "must be one word")
		}
	}
}

func isOneWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (v *validator) checkIP(at document.Place, text string) {
	if ip, err := netip.ParseAddr(text); err != nil || ip.Zone() != "" {
		v.Errorf(at, "%q is not an IP address", text)
	}
}

// checkSysctls allows only those that cannot reach outside the pod.
func (v *validator) checkSysctls() {
	values := map[string]string{}
	for i, sysctl := range v.pod.SecurityContext.Sysctls {
		item := v.pod.at.Field("securityContext").Field("sysctls").Index(i)
		at, name := item.Field("name"), dottedSysctl(sysctl.Name)
		earlier, repeated := values[name]
		ofNetwork := strings.HasPrefix(name, "net.")
		switch {
		case !isSysctlName(name):
			v.Errorf(at, "%q is not a sysctl's name, such as net.core.somaxconn", sysctl.Name)
		case !ofNetwork && !isIPCSysctl(name):
			v.Errorf(at, "%s would change the whole host; a pod can set net.*, fs.mqueue.*, kernel.shm*, "+
				"kernel.msg* and kernel.sem", name)
		case ofNetwork && v.pod.HostNetwork:
			v.Errorf(at, "%s would change the host's network, which the pod shares", name)
		case !ofNetwork && v.pod.HostIPC:
			v.Errorf(at, "%s would change the host's IPC, which the pod shares", name)
		case repeated && earlier != sysctl.Value:
			v.Errorf(at, "%s is set twice, to different values", name)
		}
		values[name] = sysctl.Value
		if !item.Field("value").Written() {
			v.Errorf(item.Field("value"), "is required")
		}
	}
}

func isIPCSysctl(name string) bool {
	switch strings.TrimPrefix(name, "kernel.") {
	case "sem", "shmall", "shmmax", "shmmni", "shm_rmid_forced", "msgmax", "msgmnb", "msgmni":
		return strings.HasPrefix(name, "kernel.")
	}
	return strings.HasPrefix(name, "fs.mqueue.")
}

// isSysctlName refuses an empty part, which is how ".." would be spelled.
func isSysctlName(name string) bool {
	for part := range strings.SplitSeq(strings.ReplaceAll(name, "/", "."), ".") {
		if part == "" ||
			strings.ContainsFunc(part, func(r rune) bool { return !isLowerAlphanumeric(r) && r != '_' && r != '-' }) {
			return false
		}
	}
	return true
}

// dottedSysctl follows sysctl.d(5): if the first separator is a slash, the two change places.
func dottedSysctl(name string) string {
	if first := strings.IndexAny(name, "./"); first < 0 || name[first] == '.' {
		return name
	}
	return strings.NewReplacer("/", ".", ".", "/").Replace(name)
}
