package vm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"podinit/vm/internal/kmod"
	"podinit/vm/netconf"
)

// SettingsFile holds, as YAML, what the kernel's command line can say too.
const SettingsFile = "/etc/podinit/machine.yaml"

// SettingsVersion is that of the file's format.
const SettingsVersion = 1

// Settings say how to boot and end a machine.
type Settings struct {
	manifests []string
	// run holds more arguments for `podinit run`, or in an appliance for `podinit apply`.
	run      []string
	hostname string
	modules  []string
	// moduleOptions come from MODULE.OPTION words, as they do for modprobe.
	moduleOptions map[string]string
	mounts        []disk
	networks      []netconf.Spec
	result        string
	reboot        bool
	wait          time.Duration
	appliance     bool
	controls      []Control
	// watchdog is zero for the default, and negative for none.
	watchdog time.Duration
}

// Keys lists the settings.
func Keys() []string {
	return []string{
		"control", "end", "hostname", "ip", "manifest", "mode", "modules", "mount", "result", "run", "wait", "watchdog",
	}
}

// Modules lists the kernel modules to load.
func (s *Settings) Modules() []string { return s.modules }

// MountPoints lists where disks and shares go.
func (s *Settings) MountPoints() (dirs []string) {
	for _, d := range s.mounts {
		dirs = append(dirs, d.target)
	}
	return dirs
}

// IsAppliance reports whether the machine stays up, and keeps what is applied to it.
func (s *Settings) IsAppliance() bool { return s.appliance }

// KeepsState reports whether anything is mounted for the state root.
func (s *Settings) KeepsState() bool {
	return slices.ContainsFunc(s.mounts, func(d disk) bool { return d.holds(diskStateRoot) })
}

// Devices is what the settings ask of the kernel's drivers.
type Devices struct {
	Mounts   []Mount
	Controls []Control
	// Network is set if an interface is to be configured, and ResultPort if the result goes to a virtio port.
	Network, ResultPort, Watchdog bool
}

// A Mount is the source of a disk or a share, and its filesystem if the setting names that.
type Mount struct {
	Source, Type string
	IsDevice     bool
}

// Devices says what the settings need drivers for.
func (s *Settings) Devices() Devices {
	usesInterface := func(spec netconf.Spec) bool { return spec.DHCP || spec.Static.Address.IsValid() }
	devices := Devices{
		Controls:   s.controls,
		Network:    slices.ContainsFunc(s.networks, usesInterface),
		ResultPort: s.result != "" && !path.IsAbs(s.result),
		Watchdog:   s.watchdog > 0,
	}
	for _, d := range s.mounts {
		devices.Mounts = append(devices.Mounts, Mount{d.source, d.kind, d.isDevice()})
	}
	return devices
}

func (s *Settings) timeout() time.Duration { return cmp.Or(s.wait, 30*time.Second) }

// expired is the cause of a wait that has lasted the timeout.
func (s *Settings) expired() error {
	return fmt.Errorf("gave up after %v; podinit.wait allows longer", s.timeout())
}

// Set adds to a setting that is a list, and replaces any other. A bad value changes nothing.
func (s *Settings) Set(key, value string) error {
	switch {
	case !slices.Contains(Keys(), key):
		return errors.New("is not a setting; those are " + strings.Join(Keys(), ", "))
	case value == "":
		return errors.New("needs a value")
	case len(value) >= 4096 && key != "run":
		return errors.New("is longer than 4095 bytes")
	}
	switch key {
	case "manifest":
		if !path.IsAbs(value) {
			return errors.New("must be an absolute path")
		}
		s.manifests = append(s.manifests, value)
	case "run":
		flag, _, _ := strings.Cut(value, "=")
		if slices.Contains([]string{"-d", "--d", "-detach", "--detach", "-result", "--result"}, flag) {
			return errors.New("is not for a machine, which ends with its pod and writes the result to podinit.result")
		}
		if flag == "-e" {
			// The launcher refuses two spellings of one flag, and stored settings have the long one.
			value = "--env" + value[len(flag):]
		}
		s.run = append(s.run, value)
	case "hostname":
		if !netconf.IsHostname(value) {
			return errors.New("must be up to 64 letters, digits, hyphens and dots")
		}
		s.hostname = value
	case "modules":
		names := strings.Split(value, ",")
		isBad := func(name string) bool { return name == "" || strings.ContainsAny(name, "/. ") }
		if slices.ContainsFunc(names, isBad) {
			return errors.New("must be modules' names with commas between, such as virtio_pci,virtio_blk")
		}
		s.modules = append(s.modules, names...)
	case "mount":
		d, err := parseDisk(value)
		if err != nil {
			return err
		}
		s.mounts = append(s.mounts, d)
	case "ip":
		spec, err := netconf.Parse(value)
		if err != nil {
			return err
		}
		s.networks = append(s.networks, spec)
	case "result":
		if !path.IsAbs(value) && strings.Contains(value, "/") {
			return errors.New("must be an absolute path, or the name of a virtio port")
		}
		s.result = value
	case "end":
		if value != "poweroff" && value != "reboot" {
			return errors.New("must be poweroff or reboot")
		}
		s.reboot = value == "reboot"
	case "wait":
		wait := parseDuration(value)
		if wait <= 0 {
			return errors.New("must be a duration above 0, such as 30, 500ms or 2m")
		}
		s.wait = wait
	case "mode":
		if value != "job" && value != "appliance" {
			return errors.New("must be job or appliance")
		}
		s.appliance = value == "appliance"
	case "control":
		return s.addControl(value)
	case "watchdog":
		timeout := parseDuration(value)
		if value == "off" {
			timeout = -1
		} else if timeout < 10*time.Second || timeout > time.Hour {
			return errors.New("must be off, or a duration from 10s to 1h")
		}
		s.watchdog = timeout
	}
	return nil
}

// parseDuration reads a bare number as seconds, and gives 0 for what is no duration.
func parseDuration(text string) time.Duration {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	duration, _ := time.ParseDuration(text)
	return duration
}

// load reads the file and then the kernel's command line. It keeps every
// good setting, so that an error too is reported as they say.
func (s *Settings) load(readFile func(*Settings) error) error {
	fileErr := readFile(s)
	line, err := os.ReadFile("/proc/cmdline")
	return errors.Join(fileErr, err, s.readCommandLine(string(line)))
}

// readCommandLine takes podinit's words, `ip=` and the options of modules from the kernel's command line.
func (s *Settings) readCommandLine(line string) (errs error) {
	set := func(word, key, value string) {
		if err := s.Set(key, value); err != nil {
			errs = errors.Join(errs, fmt.Errorf("kernel command line: %q: %w", word, err))
		}
	}
	// These lists replace the file's.
	manifests, networks, controls := s.manifests, s.networks, s.controls
	s.manifests, s.networks, s.controls, s.moduleOptions = nil, nil, nil, map[string]string{}
	words := splitWords(line)
	for i, word := range words {
		if word == "--" {
			for _, argument := range words[i+1:] {
				set(argument, "run", argument)
			}
			break
		}
		name, value, _ := strings.Cut(word, "=")
		module, option, dotted := strings.Cut(name, ".")
		switch {
		case name == "ip":
			set(word, name, value)
		case name == "podinit.token":
			// PID 1 reads this one itself.
			if !isToken(value) {
				errs = errors.Join(errs, errBadToken)
			}
		case dotted && module == "podinit":
			set(word, option, value)
		case dotted:
			option = word[len(module)+1:]
			if strings.Contains(value, " ") {
				option = strings.Replace(option, "=", `="`, 1) + `"`
			}
			s.moduleOptions[kmod.Canonical(module)] += option + " "
		}
	}
	if s.manifests == nil {
		s.manifests = manifests
	}
	if s.networks == nil {
		s.networks = networks
	}
	if s.controls == nil {
		s.controls = controls
	}
	return errs
}

var errBadToken = errors.New("kernel command line: podinit.token: must be 1 to 64 letters and digits")

func isToken(text string) bool {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	return text != "" && len(text) <= 64 && strings.Trim(text, alphabet) == ""
}

// splitWords splits at white space outside double quotes, and drops the quotes.
func splitWords(line string) []string {
	quoted := false
	words := strings.FieldsFunc(strings.TrimSuffix(line, "\n"), func(r rune) bool {
		quoted = quoted != (r == '"')
		return !quoted && strings.ContainsRune(" \t\n\r", r)
	})
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, `"`, "")
	}
	return words
}
