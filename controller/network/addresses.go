package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"podinit/controller/network/internal/hub"
)

const (
	// formatVersion is that of the network's files, and of what its pods hold.
	formatVersion = 1
	addressesFile = "addresses.json"
)

// addresses are what must outlast a restart of the machine.
type addresses struct {
	Version int          `json:"version"`
	Subnet  netip.Prefix `json:"subnet,omitzero"`
	// Services gives each name its number in the subnet. A name keeps it after its Service has gone, for as long as
	// there are enough.
	Services   map[string]int `json:"services,omitempty"`
	LastNumber int            `json:"lastNumber,omitempty"`
	// NotHTTP lists the ports, as in "db:7000", whose pods have answered in another protocol.
	NotHTTP []string `json:"notHTTP,omitempty"`
}

func (a *addresses) plan() hub.Plan { return hub.Plan{Subnet: a.Subnet} }

func (a *addresses) load(dir string) error {
	*a = addresses{Version: formatVersion, Services: map[string]int{}}
	name := filepath.Join(dir, addressesFile)
	text, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(text, a)
	}
	switch {
	case a.Version > formatVersion:
		return fmt.Errorf("%s was written by a later podinit", name)
	case err != nil:
		return fmt.Errorf("read %s: %w; without that file, the Services get new addresses", name, err)
	default:
		return nil
	}
}

// Forget removes the stored addresses of a network that has been closed, and its directory if that is then empty.
func (n *Network) Forget() {
	if _, err := os.Stat(filepath.Join(n.Dir, rosterFile)); errors.Is(err, os.ErrNotExist) {
		_ = os.Remove(filepath.Join(n.Dir, addressesFile))
		_ = os.Remove(n.Dir)
	}
}

// assign gives each of the names a number, unless it has one. It leaves a name without only if all are in use.
func (a *addresses) assign(wanted []string) {
	numbers := hub.ServiceNumbers()
	if len(a.Services)+len(wanted) > (numbers.Last-numbers.First)/2 {
		maps.DeleteFunc(a.Services, func(name string, _ int) bool { return !slices.Contains(wanted, name) })
	}
	for _, name := range wanted {
		if a.Services[name] != 0 {
			continue
		}
		taken := slices.Collect(maps.Values(a.Services))
		a.LastNumber = numbers.Next(a.LastNumber, func(number int) bool { return slices.Contains(taken, number) })
		a.Services[name] = a.LastNumber
	}
}
