package manifest

// HostAlias is a line of the pod's /etc/hosts.
type HostAlias struct {
	IP        string   `json:"ip"`
	Hostnames []string `json:"hostnames,omitempty"`
}

// DNSConfig adds to the pod's /etc/resolv.conf.
type DNSConfig struct {
	Nameservers []string    `json:"nameservers,omitempty"`
	Searches    []string    `json:"searches,omitempty"`
	Options     []DNSOption `json:"options,omitempty"`
}

// DNSOption is a resolver option; it replaces the host's of the same name.
type DNSOption struct {
	Name  string  `json:"name"`
	Value *string `json:"value,omitempty" decode:"literal"`
}
