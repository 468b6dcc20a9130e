package netconf

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/fullcall"
)

// Call names the call that package netd answers.
const Call = "netd"

// A Request lists the interfaces to configure.
type Request struct {
	Specs []Spec
	// At the Deadline the work is given up, with Expired as the reason.
	Deadline time.Time
	Expired  string
	// Scratch is a directory that can be written, even if the root cannot.
	Scratch string
	// Background waits for no interface and no lease, and never gives up. SetsHostname then
	// has the first hostname that is given or offered become the machine's.
	Background, SetsHostname bool
}

// Configure brings up loopback and then each interface, and returns the first hostname that was given or
// offered. The interfaces are left to a child that is the full program, which stays to renew any leases.
func Configure(ctx context.Context, request Request) (hostname string, err error) {
	if err := raiseLoopback(); err != nil {
		return "", fmt.Errorf("bring up the loopback interface: %w", err)
	}
	if len(request.Specs) == 0 {
		return "", nil
	}
	call := fullcall.Call{Name: Call, Need: "the setting ip", Lasting: true}
	err = call.Do(ctx, request, &hostname)
	return hostname, err
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
