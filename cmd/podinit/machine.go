package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/urfave/cli/v2"
	"go.yaml.in/yaml/v4"

	"podinit/manifest"
	"podinit/vm"
)

func asMachineInit() (code int, taken bool) {
	if !vm.IsStage() {
		return 0, false
	}
	vm.Main(loadMachineFile)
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

func loadMachineFile(settings *vm.Settings) error {
	file, err := os.Open(vm.SettingsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err != nil {
		return err
	}
	return parseMachineFile(vm.SettingsFile, text, settings.Set)
}

// parseMachineFile's error is a manifest.Problems.
func parseMachineFile(name string, text []byte, set func(key, value string) error) error {
	r := &configReader{file: name}
	known := map[string]func(setting){"version": func(s setting) {
		if version, _ := strconv.Atoi(s.node.Value); version > vm.SettingsVersion {
			r.fail(s, fmt.Sprintf("is %d, and this podinit reads %d; use a newer podinit", version, vm.SettingsVersion))
		} else if version < 1 {
			r.fail(s, "must be "+strconv.Itoa(vm.SettingsVersion))
		}
	}}
	for _, key := range vm.Keys() {
		one := func(s setting) {
			if s.node.Kind != yaml.ScalarNode || isNull(s.node) {
				r.fail(s, "must be text, as on the kernel's command line")
			} else if err := set(key, s.node.Value); err != nil {
				r.fail(s, err.Error())
			}
		}
		known[key] = func(s setting) {
			if s.node.Kind == yaml.SequenceNode {
				r.items(s, one)
			} else {
				one(s)
			}
		}
	}
	if root := r.document(text); root != nil {
		r.fields(setting{node: root}, known)
	}
	if len(r.problems) > 0 {
		return r.problems
	}
	return nil
}
