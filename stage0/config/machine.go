package config

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"go.yaml.in/yaml/v4"

	"podinit/vm"
)

// LoadMachine applies the settings file of a virtual machine's /init, if there is one.
func LoadMachine(settings *vm.Settings) error {
	text, err := readFile(vm.SettingsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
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
