// Package cni adds a pod to a CNI network and takes it off again, in a child of the command that asks.
//
// libcni reads the configuration and speaks the protocol. It stores a result only when the last
// plugin has succeeded, so this package keeps a record of its own, from which a pod is
// taken off however far the adding came. Only the full program imports this package.
package cni

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/containernetworking/cni/libcni"
	types100 "github.com/containernetworking/cni/pkg/types/100"

	"podinit/internal/fullcall"
	"podinit/internal/remove"
	"podinit/internal/resolvconf"
	"podinit/stage0/network"
)

// Join answers network.JoinCall, with the name servers that the network offers.
func Join(request network.JoinRequest) (offered resolvconf.Config, err error) {
	namespace := fullcall.File()
	defer func() { _ = namespace.Close() }()
	p, err := newPlan(request)
	if err != nil {
		return offered, err
	}
	if request.Name == network.Bridge {
		if err := closeBridge(); err != nil {
			return offered, err
		}
	}
	if err := p.store(request.Record); err != nil {
		return offered, fmt.Errorf("record the pod's network: %w", err)
	}
	r, err := openRecord(request.Record)
	if err != nil {
		return offered, err
	}
	defer r.close()
	result, err := r.add(namespace)
	if err != nil {
		return offered, r.explain(err)
	}
	return resolvconf.Config{
		Domain:  result.DNS.Domain,
		Search:  result.DNS.Search,
		Servers: result.DNS.Nameservers,
		Options: result.DNS.Options,
	}, nil
}

func (r *record) add(namespace *os.File) (*types100.Result, error) {
	list, err := r.Network.list()
	if err != nil {
		return nil, err
	}
	result, err := r.client(opAdd).AddNetworkList(context.Background(), list, r.runtimeConf(namespace))
	if err != nil {
		return nil, err
	}
	return types100.NewResultFromResult(result)
}

// Leave answers network.LeaveCall. Each step that succeeds is struck from the
// record, since repeating it could hit a pod that has since been given the address.
func Leave(request network.LeaveRequest) error {
	var namespace *os.File
	if request.HasNamespace {
		namespace = fullcall.File()
		defer func() { _ = namespace.Close() }()
	}
	r, err := openRecord(request.Record)
	if errors.Is(err, os.ErrNotExist) {
		// No plugin was started.
		return remove.Tree(request.Record)
	}
	if err != nil {
		return err
	}
	defer r.close()
	results, err := r.results()
	if err != nil {
		return err
	}
	var last json.RawMessage
	for _, result := range results {
		if result != nil {
			last = result
		}
	}
	for i, result := range slices.Backward(results) {
		if i == 0 && (namespace == nil || result == nil) {
			// The first plugin frees the address, which nothing may still be using.
			if err := errors.Join(removeLinks(last), r.removeRules()); err != nil {
				return r.explain(err)
			}
		}
		// A plugin that could not add, say for an error in its configuration, may never manage to delete.
		if err := r.delete(i, namespace, last); err != nil && result != nil {
			return r.explain(err)
		}
		if err := os.Remove(r.resultFile(i)); err != nil {
			return err
		}
	}
	return remove.Tree(request.Record)
}

// delete runs one plugin. DelNetworkList would run them all, and without the result of a partial ADD.
func (r *record) delete(index int, namespace *os.File, previous json.RawMessage) error {
	plugin, err := libcni.NetworkPluginConfFromBytes(r.Network.Plugins[index])
	if err != nil {
		return err
	}
	inherited := map[string]any{"name": r.Network.Name, "cniVersion": r.Network.CNIVersion}
	if previous != nil {
		inherited["prevResult"] = previous
	}
	plugin, err = libcni.InjectConf(plugin, inherited)
	if err != nil {
		return err
	}
	return r.client(opDelete).DelNetwork(context.Background(), plugin, r.runtimeConf(namespace))
}

// explain names the network, and drops libcni's words around those of a plugin that failed.
func (r *record) explain(err error) error {
	if failure, ok := errors.AsType[*pluginError](err); ok {
		err = failure
	}
	return fmt.Errorf("network %s: %w", r.Network.Name, err)
}
