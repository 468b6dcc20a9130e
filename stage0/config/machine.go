package config

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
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

// parseMachineFile passes each setting to set, as the kernel's command line would give it. A list gives one
// several times. The error is a document.Problems.
func parseMachineFile(name string, text []byte, set func(key, value string) error) error {
	d := document.NewDecoder(&document.Findings{File: name})
	root := document.ParseSettings(d.Findings, text, fileLimits())
	if !root.Written() {
		return d.Err()
	}
	for _, e := range d.Entries(root) {
		switch at := root.Enter(e); {
		case e.Key == "version":
			checkMachineVersion(d, at)
		case !slices.Contains(vm.Keys(), e.Key):
			d.UnknownKey(root, e, append(vm.Keys(), "version"))
		case e.Value.Kind == document.List:
			for _, item := range at.Items() {
				applySetting(d, item, e.Key, set)
			}
		default:
			applySetting(d, at, e.Key, set)
		}
	}
	return d.Err()
}

func checkMachineVersion(d *document.Decoder, at document.Place) {
	switch version, _ := strconv.Atoi(at.Text()); {
	case version > vm.SettingsVersion:
		d.Errorf(at, "is %d, and this podinit reads %d; use a newer podinit", version, vm.SettingsVersion)
	case version < 1:
		d.Errorf(at, "must be %d", vm.SettingsVersion)
	}
}

func applySetting(d *document.Decoder, at document.Place, key string, set func(key, value string) error) {
	if !at.Written() || at.Node.Kind >= document.List {
		d.Errorf(at, "must be text, as on the kernel's command line")
	} else if err := set(key, at.Text()); err != nil {
		d.Errorf(at, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}
