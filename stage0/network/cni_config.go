package network

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// A plugin is one entry of a network's configuration. Most of its keys are its own business.
type plugin map[string]json.RawMessage

func (p plugin) text(key string) (value string) {
	_ = json.Unmarshal(p[key], &value)
	return value
}

// programs names the plugin, and the one that it asks for addresses.
func (p plugin) programs() []string {
	var ipam plugin
	_ = json.Unmarshal(p["ipam"], &ipam)
	if ipam.text("type") != "" {
		return []string{p.text("type"), ipam.text("type")}
	}
	return []string{p.text("type")}
}

// A pluginList is a network's configuration, as in a .conflist file.
type pluginList struct {
	CNIVersion string   `json:"cniVersion"`
	Name       string   `json:"name"`
	Plugins    []plugin `json:"plugins"`
}

// A plan is all that it takes to add a pod to a CNI network, and to remove it
// when the network's file has changed or gone.
type plan struct {
	Version     int        `json:"version"`
	ContainerID string     `json:"containerID"`
	Args        string     `json:"args"`
	PluginDirs  []string   `json:"pluginDirs"`
	Network     pluginList `json:"network"`

	lock *os.File
}

const planVersion = 1

func (a *Attachment) plan(name string, way wayOut) (p *plan, err error) {
	p = &plan{
		Version:     planVersion,
		ContainerID: fmt.Sprintf("podinit-%016x", rand.Uint64()),
		PluginDirs:  a.Settings.PluginDirs,
		Args:        "IgnoreUnknown=1;K8S_POD_NAME=" + a.PodName + ";K8S_POD_NAMESPACE=" + a.PodNamespace,
	}
	if len(p.PluginDirs) == 0 {
		p.PluginDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
	}
	if name == Bridge {
		p.Network, err = a.Settings.bridge(way, findIn(p.PluginDirs, "firewall") != "")
	} else {
		p.Network, err = a.Settings.named(name)
	}
	if err != nil {
		return nil, err
	}
	if !ownsNetwork() {
		return nil, fmt.Errorf(
			"network %s needs root, since it changes the host's network; use sudo, or --net pasta",
			name,
		)
	}
	for _, each := range p.Network.Plugins {
		for _, program := range each.programs() {
			if program == "" || strings.Contains(program, "/") {
				return nil, fmt.Errorf("network %s: a plugin's type must be a program's name, not %q", name, program)
			} else if findIn(p.PluginDirs, program) == "" {
				return nil, fmt.Errorf(
					"network %s needs the CNI plugin %s, which is not in %s (the package is containernetworking-plugins)",
					name,
					program,
					strings.Join(p.PluginDirs, ", "),
				)
			}
		}
	}
	if name == Bridge && findProgram("iptables") == "" {
		return nil, errors.New("network bridge needs iptables, which is not installed")
	}
	return p, nil
}

const (
	bridgeDevice  = "podinit0"
	defaultSubnet = "10.87.0.0/16"
	ethernetMTU   = 1500
)

// bridge is podinit's own network. The firewall plugin lets its traffic past a
// FORWARD policy of DROP, such as Docker sets.
func (s Settings) bridge(way wayOut, withFirewall bool) (list pluginList, err error) {
	subnet, mtu := cmp.Or(s.BridgeSubnet, netip.MustParsePrefix(defaultSubnet)), ethernetMTU
	if device := otherUserOf(subnet); device != "" {
		return list, fmt.Errorf(
			"network bridge: its subnet %s overlaps that of the host's %s; choose another with the operator's network.bridgeSubnet",
			subnet,
			device,
		)
	}
	if link, err := net.InterfaceByName(way.device4); err == nil {
		mtu = min(mtu, link.MTU)
	}
	plugins := fmt.Sprintf(`{"type": "bridge", "bridge": %q, "isDefaultGateway": true, "ipMasq": true, "mtu": %d,
		"ipam": {"type": "host-local", "subnet": %q}}`, bridgeDevice, mtu, subnet)
	if withFirewall {
		plugins += `, {"type": "firewall"}`
	}
	// Every release of the plugins since 2019 speaks this version.
	err = json.Unmarshal([]byte(`{"cniVersion": "0.4.0", "name": "podinit", "plugins": [`+plugins+`]}`), &list)
	return list, err
}

// otherUserOf names a device that a bridge on that subnet would take traffic from.
func otherUserOf(subnet netip.Prefix) string {
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_V4)
	for _, address := range addresses {
		if prefix, _ := netip.ParsePrefix(
			address.IPNet.String(),
		); prefix.Overlaps(subnet) &&
			address.Label != bridgeDevice {
			return address.Label
		}
	}
	return ""
}

// named finds a network by the name in its file, so a name is never a path.
func (s Settings) named(name string) (pluginList, error) {
	dirs := s.ConfigDirs
	if len(dirs) == 0 {
		dirs = []string{"/etc/cni/net.d"}
	}
	known := []string{Auto, Private, Host, Pasta, Bridge}
	var unreadable error
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if !errors.Is(err, os.ErrNotExist) {
			unreadable = errors.Join(unreadable, err)
		}
		for _, entry := range entries {
			if !slices.Contains([]string{".conflist", ".conf", ".json"}, filepath.Ext(entry.Name())) {
				continue
			}
			file := filepath.Join(dir, entry.Name())
			list, err := readPluginList(file)
			if err != nil {
				unreadable = errors.Join(unreadable, fmt.Errorf("%s: %w", file, err))
			} else if list.Name == name {
				return list, nil
			} else if !slices.Contains(known, list.Name) {
				known = append(known, list.Name)
			}
		}
	}
	return pluginList{}, errors.Join(
		fmt.Errorf(
			"there is no network %q in %s; the networks are %s",
			name,
			strings.Join(dirs, ", "),
			strings.Join(known, ", "),
		),
		unreadable,
	)
}

const maxConfigBytes = 1 << 20

// readPluginList also takes a file that holds a single plugin.
func readPluginList(file string) (list pluginList, err error) {
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > maxConfigBytes) {
		return list, errors.New("is not a file of at most 1 MiB")
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return list, errors.Unwrap(err)
	}
	var single plugin
	if err := cmp.Or(json.Unmarshal(text, &list), json.Unmarshal(text, &single)); err != nil {
		return list, err
	}
	if len(list.Plugins) == 0 && single.text("type") != "" {
		list.Plugins = []plugin{single}
	}
	if list.Name == "" || len(list.Plugins) == 0 {
		return list, errors.New("needs a `name`, and `plugins` or a `type`")
	}
	return list, nil
}
