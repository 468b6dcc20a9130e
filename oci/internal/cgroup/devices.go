package cgroup

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/moby/sys/userns"
	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/runspec"
)

// An allowList is the devices that a cgroup may use: all of them, or only those listed.
type allowList struct {
	all     bool
	entries []allowed
}

// allowed is one entry of an allowList. No two name the same devices.
type allowed struct {
	// kind is "b" or "c". major and minor may be runspec.AnyNumber.
	kind         string
	major, minor int64
	// access has some of the letters r, w and m.
	access string
}

// parseDeviceRules applies rules in turn to a list that allows nothing. It reports false for
// a rule that is not valid, and for one that denies only some devices, which no allowList expresses.
func parseDeviceRules(rules []specs.LinuxDeviceCgroup) (list allowList, ok bool) {
	for _, rule := range rules {
		entry := allowed{rule.Type, deviceNumber(rule.Major), deviceNumber(rule.Minor), rule.Access}
		switch {
		case entry.kind == "" || entry.kind == "a":
			if entry.major != runspec.AnyNumber || entry.minor != runspec.AnyNumber || entry.access != "rwm" {
				return list, false
			}
			list = allowList{all: rule.Allow}
		case !rule.Allow || !entry.isValid():
			return list, false
		case !list.all:
			list.add(entry)
		}
	}
	return list, true
}

func deviceNumber(number *int64) int64 {
	if number == nil {
		return runspec.AnyNumber
	}
	return *number
}

func (a allowed) isValid() bool {
	return (a.kind == "b" || a.kind == "c") &&
		min(a.major, a.minor) >= runspec.AnyNumber && max(a.major, a.minor) <= math.MaxInt32 &&
		a.access != "" && strings.Trim(a.access, "rwm") == ""
}

// add joins the access of entries for the same devices, as cgroup v1 does. An open for
// reading and writing needs one entry that allows both.
func (l *allowList) add(entry allowed) {
	i := slices.IndexFunc(l.entries, func(old allowed) bool {
		return old.kind == entry.kind && old.major == entry.major && old.minor == entry.minor
	})
	if i < 0 {
		i = len(l.entries)
		l.entries = append(l.entries, entry)
	}
	letters := l.entries[i].access + entry.access
	l.entries[i].access = ""
	for _, letter := range []string{"r", "w", "m"} {
		if strings.Contains(letters, letter) {
			l.entries[i].access += letter
		}
	}
}

// String gives the entry as devices.allow takes it.
func (a allowed) String() string {
	number := func(n int64) string {
		if n == runspec.AnyNumber {
			return "*"
		}
		return decimal(n)
	}
	return a.kind + " " + number(a.major) + ":" + number(a.minor) + " " + a.access
}

// setDevices restricts g's devices by the v1 controller, or else by a filter on the unified
// hierarchy. Without rules it leaves them alone.
func (g Group) setDevices(rules []specs.LinuxDeviceCgroup) error {
	if len(rules) == 0 {
		return nil
	}
	list, ok := parseDeviceRules(rules)
	if !ok {
		return fmt.Errorf("restrict devices: %w", errors.ErrUnsupported)
	}
	if d := g.with(devices); d != nil {
		return d.writeAllowList(list)
	}
	d := g.unified()
	if d == nil {
		return errors.New("the devices cgroup controller is not available")
	}
	// Only the real root can load a filter. In a user namespace, the user's own rights bind.
	if err := d.attachDeviceFilter(list); err != nil && !userns.RunningInUserNS() {
		return fmt.Errorf("restrict devices: %w", err)
	}
	return nil
}

func (d Dir) writeAllowList(list allowList) error {
	const everything = "a *:* rwm"
	if list.all {
		return d.write("devices.allow", everything)
	}
	if err := d.write("devices.deny", everything); err != nil {
		return err
	}
	lines := make([]string, len(list.entries))
	for i, entry := range list.entries {
		lines[i] = entry.String()
	}
	return d.write("devices.allow", lines...)
}

// KeepsLimitsOnRenew reports whether all of g's limits are in v1 hierarchies, which Renew leaves alone.
func (g Group) KeepsLimitsOnRenew() bool { return g.Has(devices) }
