package controller

import (
	"fmt"
	"os"
	"strings"

	"podinit/stage0/config"
)

// A place is where on the host a process is. A namespace's workloads all run where its controller was started.
type place struct {
	// Network names its network namespace, and Cgroups is the text of /proc/self/cgroup.
	Network string `json:"network,omitempty"`
	Cgroups string `json:"cgroups,omitempty"`
}

func ownPlace() place {
	network, _ := os.Readlink("/proc/thread-self/ns/net")
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	return place{Network: network, Cgroups: string(cgroups)}
}

func (p place) isInSlice(slice string) bool { return strings.Contains(p.Cgroups, "/"+slice+"/") }

// checkPlace refuses a new workload that would not be where its caller has asked for.
func (n *namespaceController) checkPlace(caller place, settings Settings) error {
	const advice = "give this one another namespace with -n"
	own := ownPlace()
	if caller.Network != "" && own.Network != "" && caller.Network != own.Network {
		return fmt.Errorf("the workloads of namespace %s run in another network namespace than this command; %s",
			n.Name, advice)
	}
	// An operator's file that cannot be read is refused later.
	operator, _ := config.Load(settings.Config)
	if slice := operator.Slice; slice != "" && caller.isInSlice(slice) && !own.isInSlice(slice) {
		return fmt.Errorf("the operator's cgroupParent %s: the workloads of namespace %s run in another slice; %s",
			slice, n.Name, advice)
	}
	return nil
}
