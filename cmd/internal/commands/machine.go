package commands

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"podinit/manifest"
	"podinit/stage0/config"
	"podinit/vm"
)

func asMachineInit() (code int, taken bool) {
	if !vm.IsStage() {
		return 0, false
	}
	vm.Main(config.LoadMachine)
	return 0, true
}

// checkClaimsLast refuses a claim that a machine would keep in memory, and so lose at its end.
func checkClaimsLast(c *cli.Context, pod *manifest.Pod) error {
	for _, volume := range pod.Volumes {
		if volume.PersistentVolumeClaim != nil && vm.IsVolatile(stateRoot(c)) {
			return fmt.Errorf("volume %q is a claim, but this machine would keep it in memory and lose it; "+
				"mount a disk with podinit.mount=DEVICE:%s, or use an emptyDir", volume.Name, systemRoot)
		}
	}
	return nil
}

func machineCommands() []*cli.Command { return []*cli.Command{initramfsCommand()} }
