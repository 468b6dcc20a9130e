package manifest

import (
	"net/netip"
	"strings"
)

// checkResolver also keeps each value to one word of /etc/hosts or /etc/resolv.conf.
func (v *validator) checkResolver() {
	const mostNameservers, mostSearches = 3, 32
	for i, alias := range v.pod.HostAliases {
		at := v.pod.at.field("hostAliases").index(i)
		v.checkIP(at.field("ip"), alias.IP)
		for j, name := range alias.Hostnames {
			if !isAnyCaseDomainName(name) {
				v.errorf(at.field("hostnames").index(j), "%q is not a host's name", name)
			}
		}
	}
	at, config := v.pod.at.field("dnsConfig"), firstSet(v.pod.DNSConfig, &DNSConfig{})
	if len(config.Nameservers) > mostNameservers {
		v.errorf(at.field("nameservers"), "resolvers read at most %d", mostNameservers)
	} else if len(config.Nameservers) == 0 && v.pod.DNSPolicy == DNSNone {
		v.errorf(at.field("nameservers"), "is required with `dnsPolicy: None`")
	}
	for i, server := range config.Nameservers {
		v.checkIP(at.field("nameservers").index(i), server)
	}
	if len(config.Searches) > mostSearches {
		v.errorf(at.field("searches"), "has more than %d domains", mostSearches)
	}
	for i, domain := range config.Searches {
		if domain != "." && !isAnyCaseDomainName(strings.ReplaceAll(strings.TrimSuffix(domain, "."), "_", "a")) {
			v.errorf(at.field("searches").index(i), "%q is not a domain", domain)
		}
	}
	for i, option := range config.Options {
		at := at.field("options").index(i)
		if option.Name == "" || !isOneWord(option.Name) {
			v.errorf(at.field("name"), "must be one word, such as ndots")
		}
		if option.Value != nil && !isOneWord(*option.Value) {
			v.errorf(at.field("value"), "must be one word")
		}
	}
}

func isOneWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (v *validator) checkIP(at place, text string) {
	if ip, err := netip.ParseAddr(text); err != nil || ip.Zone() != "" {
		v.errorf(at, "%q is not an IP address", text)
	}
}

// checkSysctls allows only those that cannot reach outside the pod.
func (v *validator) checkSysctls() {
	values := map[string]string{}
	for i, sysctl := range v.pod.SecurityContext.Sysctls {
		item := v.pod.at.field("securityContext").field("sysctls").index(i)
		at, name := item.field("name"), dottedSysctl(sysctl.Name)
		earlier, repeated := values[name]
		ofNetwork := strings.HasPrefix(name, "net.")
		switch {
		case !isSysctlName(name):
			v.errorf(at, "%q is not a sysctl's name, such as net.core.somaxconn", sysctl.Name)
		case !ofNetwork && !isIPCSysctl(name):
			v.errorf(
				at,
				"%s would change the whole host; a pod can set net.*, fs.mqueue.*, kernel.shm*, kernel.msg* and kernel.sem",
				name,
			)
		case ofNetwork && v.pod.HostNetwork:
			v.errorf(at, "%s would change the host's network, which the pod shares", name)
		case !ofNetwork && v.pod.HostIPC:
			v.errorf(at, "%s would change the host's IPC, which the pod shares", name)
		case repeated && earlier != sysctl.Value:
			v.errorf(at, "%s is set twice, to different values", name)
		}
		values[name] = sysctl.Value
		if !item.field("value").written() {
			v.errorf(item.field("value"), "is required")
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
