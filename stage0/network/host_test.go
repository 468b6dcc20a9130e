package network

import (
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func TestTheDefaultRouteWithTheLowestMetricWins(t *testing.T) {
	podtest.Need(t, "ip")
	if os.Geteuid() != 0 {
		podtest.Missing(t, "root")
	}
	// The thread stays locked, and so ends with the test and takes its namespace along.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Fatal(err)
	}
	const setUp = `ip link add one type veth peer name two
		for device in lo one two; do ip link set $device up; done
		ip addr add 192.0.2.2/24 dev one
		ip addr add 198.51.100.2/24 dev two`
	for _, step := range []struct{ script, want4, want6 string }{
		{setUp, "", ""},
		{"ip route add unreachable default metric 5; ip -6 route add unreachable default metric 5", "", ""},
		{"ip route add 0.0.0.0/1 dev two; ip route add default dev two table 9", "", ""},
		{"ip route add default via 198.51.100.1 metric 1000", "two", ""},
		{"ip route add default via 192.0.2.1 metric 600", "one", ""},
		{"ip route add default metric 100 nexthop via 198.51.100.1 nexthop via 192.0.2.1", "two", ""},
		{"ip -6 route add default dev one table 9", "two", "one"},
	} {
		if out, err := exec.Command("sh", "-ec", step.script).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", step.script, err, out)
		}
		routes := readDefaultRoutes()
		if got4, got6 := nameOf(routes.device4), nameOf(routes.device6); got4 != step.want4 || got6 != step.want6 {
			t.Errorf("after %s: got %q and %q, want %q and %q", step.script, got4, got6, step.want4, step.want6)
		}
	}
}

func nameOf(index int) string {
	device, err := net.InterfaceByIndex(index)
	if err != nil {
		return ""
	}
	return device.Name
}
