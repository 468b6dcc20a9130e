package network

import "testing"

const showAddress = `
	pod where 'echo at $$(ip -o -4 addr | grep -v 127.0.0.1 | tr -s [:space:] | cut -d\" \" -f4)'
	run() { podinit run -q --rm "$@" | sed "s|$W|W|g"; } 2>&1
`

func TestAutoTakesWhatTheHostHas(t *testing.T) {
	inLab(t, showAddress+`
		run where.yaml
		hide "$(command -v pasta)"
		run where.yaml
		echo 'network: {pluginDirs: [/nowhere]}' >bare.yaml
		run --config bare.yaml where.yaml
		ip route del default
		run where.yaml
		remains`, `
at 10.0.2.100/24
at 10.87.0.2/16
podinit: warning: the pod cannot reach out: pasta is not installed (the package is passt); and network bridge needs the CNI plugin bridge, which is not in /nowhere (the package is containernetworking-plugins); --net private silences this
at
at`)
}

func TestWhoChoosesTheNetwork(t *testing.T) {
	inLab(t, showAddress+`
		echo 'network: {default: bridge, bridgeSubnet: 10.99.7.0/24}' >config.yaml
		run --config config.yaml where.yaml
		PODINIT_NETWORK=pasta run --config config.yaml where.yaml
		PODINIT_NETWORK=pasta run --config config.yaml --net private where.yaml
		ip link del podinit0
		PODINIT_NETWORK=host run where.yaml
		{ cat where.yaml; echo 'hostNetwork: true'; } >shared.yaml
		PODINIT_NETWORK=pasta run shared.yaml
		echo '# forbidden'
		echo '{allow: {hostNamespaces: false}, network: {default: host}}' >config.yaml
		run --config config.yaml where.yaml
		PODINIT_NETWORK=host run --config config.yaml where.yaml
		PODINIT_NETWORK=pasta run --config config.yaml shared.yaml
		run --config config.yaml --net host where.yaml`, `
at 10.99.7.2/24
at 10.0.2.100/24
at
at 192.0.2.2/24
at 192.0.2.2/24
# forbidden
podinit: the host's network is forbidden by the operator's allow.hostNamespaces
podinit: the host's network is forbidden by the operator's allow.hostNamespaces
podinit: the host's network is forbidden by the operator's allow.hostNamespaces
podinit: the host's network is forbidden by the operator's allow.hostNamespaces`)
}

// pasta warns of an option that it is about to drop, such as --stderr (conf.c in passt). Without
// that one, both old and new versions still say on stderr why they cannot start.
func TestPastaGetsNoDeprecatedOptionAndIsHeard(t *testing.T) {
	inLab(t, `
		real=$(command -v pasta)
		printf '#!/bin/sh\necho "$@" >%s/arguments\nexec %s "$@"\n' "$W" "$real" >bin/pasta
		chmod +x bin/pasta
		podinit run -q --net pasta fetch.yaml
		grep -oE -- '--(stderr|no-copy-routes|no-copy-addrs)' arguments
		sed -i '2a set -- $(echo "$@" | sed s/eth0/lo/)' bin/pasta
		podinit run -q --net pasta fetch.yaml 2>&1 | sed -E 's/Failed to (open tun socket|set up tap device)/no device/'
		remains`, `
hello from afar
podinit: pasta failed: no device in namespace`)
}

func TestBadNetworksStartNothing(t *testing.T) {
	inLab(t, `
		run() { podinit run --config config.yaml "$@" fetch.yaml 2>&1 | sed "s|$W|W|g; s|$CNI|CNI|"; }
		run --net ../lab
		PODINIT_NETWORK='a b' run
		cni lab bridge '' ', {"type": "tuning", "sysctl": {"kernel.nonsense": "1"}}'
		cni absent nothing
		cni path ../bridge
		echo '{' >net.d/torn.conf
		for name in lob absent path; do run --net $name; done
		run --net lab | cut -d: -f1-3
		printf '#!/bin/sh\necho no tap today >&2\n' >bin/pasta
		chmod +x bin/pasta
		run --net pasta
		ip route del default
		run --net pasta
		ip addr add 10.87.3.1/24 dev uplink
		run --net bridge
		echo 'network: {default: a/b, bridgeSubnet: 10.0.0.1/8, pluginDirs: x}' >config.yaml
		run
		ls state/pods
		remains`, `
podinit: --net: "../lab" is not auto, shared, private, host, pasta, bridge, or the name of a CNI network
podinit: PODINIT_NETWORK: "a b" is not auto, shared, private, host, pasta, bridge, or the name of a CNI network
podinit: there is no network "lob" in W/net.d; the networks are auto, shared, private, host, pasta, bridge, absent, lab, path
W/net.d/torn.conf: line 1, column 2: invalid JSON: the file ends early; a closing bracket or quote is missing
podinit: network absent needs the CNI plugin nothing, which is not in W/plugins, CNI (the package is containernetworking-plugins)
podinit: network path: a plugin's type must be a program's name, not "../bridge"
podinit: network lab: ADD by the CNI plugin tuning
podinit: pasta failed: no tap today
podinit: pasta needs a default route, and the host has none
podinit: network bridge: its subnet 10.87.0.0/16 overlaps that of the host's uplink; choose another with the operator's network.bridgeSubnet
config.yaml:1:20: network.default: must be auto, shared, private, host, pasta, bridge, or the name of a CNI network
config.yaml:1:39: network.bridgeSubnet: must be an IPv4 subnet from /8 to /30, such as 10.87.0.0/16
config.yaml:1:63: network.pluginDirs: expected a list, got the string "x"`)
}
