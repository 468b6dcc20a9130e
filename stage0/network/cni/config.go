package cni

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"

	"podinit/internal/document"
	"podinit/stage0/network"
)

const (
	defaultConfigDir = "/etc/cni/net.d"
	maxConfigBytes   = 1 << 20
)

// A networkConfig is a network as a record stores it: a .conflist that has all of its plugins inline.
type networkConfig struct {
	CNIVersion string            `json:"cniVersion"`
	Name       string            `json:"name"`
	Plugins    []json.RawMessage `json:"plugins"`
}

func (c networkConfig) list() (*libcni.NetworkConfigList, error) {
	text, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	return libcni.NetworkConfFromBytes(text)
}

// newPlan finds the request's network, and checks that the host has all that it needs.
func newPlan(request network.JoinRequest) (p *plan, err error) {
	p = &plan{
		Version:     planVersion,
		ContainerID: fmt.Sprintf("podinit-%016x", rand.Uint64()),
		PluginDirs:  request.PluginPath(),
		Args:        "IgnoreUnknown=1;K8S_POD_NAME=" + request.PodName + ";K8S_POD_NAMESPACE=" + request.PodNamespace,
	}
	if request.Name == network.Bridge {
		p.Network, err = bridgeConfig(request)
	} else {
		p.Network, err = findConfig(request.ConfigDirs, request.Name)
	}
	if err != nil {
		return nil, err
	}
	if err := request.RequireRoot(); err != nil {
		return nil, err
	}
	list, err := p.Network.list()
	if err != nil {
		return nil, err
	}
	for _, plugin := range list.Plugins {
		err := request.RequirePlugin(plugin.Network.Type)
		if ipam := plugin.Network.IPAM.Type; err == nil && ipam != "" {
			err = request.RequirePlugin(ipam)
		}
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

// findConfig finds a network by the name in its file, so a name is never a path.
// Unlike libcni.LoadNetworkConf, it goes on past a file that cannot be read.
func findConfig(dirs []string, name string) (networkConfig, error) {
	if len(dirs) == 0 {
		dirs = []string{defaultConfigDir}
	}
	known := []string{network.Auto, network.Shared, network.Private, network.Host, network.Pasta, network.Bridge}
	var unreadable error
	for _, dir := range dirs {
		files, err := libcni.ConfFiles(dir, []string{".conflist", ".conf", ".json"})
		unreadable = errors.Join(unreadable, err)
		for _, file := range files {
			config, err := readConfig(file)
			switch {
			case err != nil:
				unreadable = errors.Join(unreadable, fmt.Errorf("%s: %w", file, err))
			case config.Name == name:
				return config, nil
			case !slices.Contains(known, config.Name):
				known = append(known, config.Name)
			}
		}
	}
	missing := fmt.Errorf("there is no network %q in %s; the networks are %s",
		name, strings.Join(dirs, ", "), strings.Join(known, ", "))
	return networkConfig{}, errors.Join(missing, unreadable)
}

// readConfig reads a file that holds a list of plugins, or a single one.
func readConfig(file string) (config networkConfig, err error) {
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > maxConfigBytes) {
		return config, errors.New("is not a file of at most 1 MiB")
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return config, err
	}
	if plain, err := document.JSONText(text); err != nil {
		return config, err
	} else if !bytes.Equal(plain, text) {
		return config, errors.New("has a byte-order mark, which CNI does not allow; save it as plain UTF-8")
	}
	list, err := libcni.NetworkConfFromFile(file)
	if err != nil {
		single, singleErr := libcni.NetworkPluginConfFromBytes(text)
		if singleErr != nil || single.Network.Name == "" {
			return config, err
		}
		return networkConfig{single.Network.CNIVersion, single.Network.Name, []json.RawMessage{text}}, nil
	}
	config = networkConfig{CNIVersion: list.CNIVersion, Name: list.Name}
	for _, plugin := range list.Plugins {
		config.Plugins = append(config.Plugins, plugin.Bytes)
	}
	return config, nil
}
