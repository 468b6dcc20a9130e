package network

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// wayOut describes the host's default routes.
type wayOut struct {
	// device4 and device6 are empty where a family has none.
	device4, device6 string
	addresses        []string
}

func (w wayOut) exists() bool { return w.device4 != "" || w.device6 != "" }

func defaultRoutes() wayOut {
	w := wayOut{
		device4: bestRoute("/proc/net/route", routeColumns{device: 0, mask: 7, metric: 6}),
		device6: bestRoute("/proc/net/ipv6_route", routeColumns{device: 9, mask: 1, metric: 5}),
	}
	w.addresses = addressesOf(cmp.Or(w.device4, w.device6))
	return w
}

type routeColumns struct{ device, mask, metric int }

// bestRoute returns the device of the default route with the lowest metric.
func bestRoute(table string, at routeColumns) (device string) {
	text, _ := os.ReadFile(table)
	var lowest string
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		// A route that only rejects is on "lo" or "*".
		if len(words) < 10 || strings.Trim(words[at.mask], "0") != "" || words[at.device] == "lo" ||
			words[at.device] == "*" {
			continue
		}
		// One table is decimal and the other padded hexadecimal; this orders both.
		if metric := words[at.metric]; device == "" ||
			cmp.Or(len(metric)-len(lowest), strings.Compare(metric, lowest)) < 0 {
			device, lowest = words[at.device], metric
		}
	}
	return device
}

// addressesOf gives a device's first routable address of each family, IPv4 first.
func addressesOf(device string) []string {
	if device == "" {
		return nil
	}
	link, err := net.InterfaceByName(device)
	if err != nil {
		return nil
	}
	all, _ := link.Addrs()
	var v4, v6 string
	for _, address := range all {
		switch network, _ := address.(*net.IPNet); {
		case network == nil:
		case network.IP.To4() != nil:
			v4 = cmp.Or(v4, network.IP.String())
		case network.IP.IsGlobalUnicast():
			v6 = cmp.Or(v6, network.IP.String())
		}
	}
	return slices.DeleteFunc([]string{v4, v6}, func(address string) bool { return address == "" })
}

// ownsNetwork reports whether this process is root over the network namespace
// that it is in. The root of an ordinary user's user namespace is not.
func ownsNetwork() bool {
	namespace, err := unix.Open("/proc/self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(namespace) }()
	// The kernel refuses to show an owner that is above the caller's own user namespace.
	owner, err := unix.IoctlRetInt(namespace, unix.NS_GET_USERNS)
	if err == nil {
		_ = unix.Close(owner)
	}
	return err == nil && os.Geteuid() == 0
}

// systemPath is the caller's PATH, and where iptables is even if that leaves it out.
func systemPath() string {
	return strings.TrimPrefix(os.Getenv("PATH")+":/usr/local/sbin:/usr/sbin:/sbin", ":")
}

// findIn returns the first program of that name in dirs, or "".
func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

func findProgram(name string) string { return findIn(filepath.SplitList(systemPath()), name) }
