package network

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"podinit/internal/fullcall"
	"podinit/internal/resolvconf"
	"podinit/stage0/network/internal/program"
)

// These name the calls that package cni answers. Each passes the pod's namespace as its file.
const (
	JoinCall  = "cni-join"
	LeaveCall = "cni-leave"
)

// recordDir is in the directory of a pod that is on a CNI network, or was being added to one.
const recordDir = "network"

// A JoinRequest adds a pod to the CNI network that its settings name.
type JoinRequest struct {
	Settings
	PodName, PodNamespace string
	// Record is the directory to make, for the record of what the plugins have done.
	Record string
	// Uplink is the index of the device of the host's default IPv4 route, or 0.
	Uplink int
}

// A LeaveRequest undoes a JoinRequest, however far that came.
type LeaveRequest struct {
	Record string
	// HasNamespace is false once the pod's namespace has gone.
	HasNamespace bool
}

// PluginPath lists the directories that hold CNI plugins.
func (s Settings) PluginPath() []string {
	if len(s.PluginDirs) > 0 {
		return s.PluginDirs
	}
	return []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
}

// RequireRoot fails unless this process may change the host's network, as every CNI network does.
func (s Settings) RequireRoot() error {
	if ownsNetwork() {
		return nil
	}
	return fmt.Errorf("network %s needs root, since it changes the host's network; use sudo, or --net pasta", s.Name)
}

// RequirePlugin fails unless the plugin of that type is installed.
func (s Settings) RequirePlugin(kind string) error {
	if kind == "" || strings.Contains(kind, "/") {
		return fmt.Errorf("network %s: a plugin's type must be a program's name, not %q", s.Name, kind)
	}
	if program.FindIn(s.PluginPath(), kind) == "" {
		return fmt.Errorf("network %s needs the CNI plugin %s, which is not in %s "+
			"(the package is containernetworking-plugins)", s.Name, kind, strings.Join(s.PluginPath(), ", "))
	}
	return nil
}

// joinCNI adds the pod to a CNI network, and notes the name servers that the network offers.
func (a *Attachment) joinCNI(name string, routes defaultRoutes) error {
	request := JoinRequest{
		Settings:     a.Settings,
		PodName:      a.PodName,
		PodNamespace: a.PodNamespace,
		Record:       filepath.Join(a.Dir, recordDir),
		Uplink:       routes.device4,
	}
	request.Name = name
	// `--net auto` tries the bridge at every start, so a host that cannot have one starts no child.
	if name == Bridge {
		if err := request.RequireRoot(); err != nil {
			return err
		}
		if err := request.RequirePlugin("bridge"); err != nil {
			return err
		}
	}
	var offered resolvconf.Config
	call := fullcall.Call{Name: JoinCall, Need: "network " + name, File: a.namespace}
	err := call.Do(context.Background(), request, &offered)
	a.offered = offered
	return err
}

// leaveCNI takes the pod in podDir off its CNI network, if it is on one. The namespace is nil once it has gone.
func leaveCNI(podDir string, namespace *os.File) error {
	request := LeaveRequest{Record: filepath.Join(podDir, recordDir), HasNamespace: namespace != nil}
	if _, err := os.Lstat(request.Record); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	call := fullcall.Call{Name: LeaveCall, Need: "taking a pod off a CNI network", File: namespace}
	return call.Do(context.Background(), request, nil)
}
