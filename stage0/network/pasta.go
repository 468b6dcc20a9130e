package network

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"podinit/oci"
	"podinit/reaper"
	"podinit/stage0/internal/pidfd"
	"podinit/stage0/network/internal/program"
)

// Left to itself pasta gives the pod the host's address, which the pod then cannot reach.
const (
	pastaAddress  = "10.0.2.100"
	pastaGateway  = "10.0.2.2"
	pastaResolver = "10.0.2.3"
	pastaAddress6 = "fd00:0:0:2::100"
	pastaGateway6 = "fd00:0:0:2::2"
)

const (
	tunDevice = "/dev/net/tun"
	// secondInterface is the device of the pasta for a family that came later.
	secondInterface = "eth1"
)

// A pasta is one process. A family that the host gets later has one of its own, since to restart the first
// would cut the pod's connections.
type pasta struct {
	Device     string
	IPv4, IPv6 bool
	// ForwardsTo, if valid, is the host's server that the pod reaches at pastaResolver.
	ForwardsTo netip.Addr
	PidFD      int
	Started    time.Time
}

func (p pasta) endsWithin(timeout time.Duration) bool { return pidfd.ExitsWithin(p.PidFD, timeout) }

func (p pasta) arguments() []string {
	args := []string{
		"pasta", "--foreground", "--quiet", "--config-net", "--ns-ifname", p.Device,
		// Newer versions close every other descriptor. The pid is written once the namespace is configured.
		"--netns", "/proc/self/fd/0", "--no-netns-quit", "--pid", "/proc/self/fd/1",
		// As nobody, its default, it could not enter the namespace.
		"--runas", "0:0",
		// Each of these would otherwise join the pod's loopback interface and the host's.
		"--no-map-gw", "--tcp-ports", "none", "--udp-ports", "none", "--tcp-ns", "none", "--udp-ns", "none",
	}
	if p.IPv4 {
		args = append(args, "--address", pastaAddress, "--netmask", "24", "--gateway", pastaGateway)
	} else {
		args = append(args, "--ipv6-only")
	}
	if p.IPv6 {
		args = append(args, "--address", pastaAddress6, "--gateway", pastaGateway6)
	} else {
		args = append(args, "--ipv4-only")
	}
	if p.ForwardsTo.IsValid() {
		args = append(args, "--dns-forward", pastaResolver)
	}
	return args
}

func (a *Attachment) pastaDescriptors() (descriptors []int) {
	for _, p := range a.Pastas {
		descriptors = append(descriptors, p.PidFD)
	}
	return descriptors
}

// startPasta starts one for the families that the host has a route for, and the pod has no pasta for.
func (a *Attachment) startPasta(routes defaultRoutes) error {
	p := pasta{Device: PodInterface, IPv4: routes.device4 != 0, IPv6: routes.device6 != 0, Started: time.Now()}
	for _, running := range a.Pastas {
		p.IPv4, p.IPv6 = p.IPv4 && !running.IPv4, p.IPv6 && !running.IPv6
		if running.Device == PodInterface {
			p.Device = secondInterface
		}
	}
	path := program.Find("pasta")
	switch {
	case routes.exist() && !p.IPv4 && !p.IPv6:
		return nil
	case path == "":
		return errors.New("pasta is not installed (the package is passt)")
	case !routes.exist():
		return errors.New("pasta needs a default route, and the host has none")
	}
	if err := unix.Access(tunDevice, unix.R_OK|unix.W_OK); err != nil {
		return fmt.Errorf("pasta needs to read and write %s: %w", tunDevice, err)
	}
	if p.IPv4 {
		p.ForwardsTo = a.serverToForward()
	}
	deathPipe, err := a.runPasta(path, &p)
	if err != nil {
		return err
	}
	a.Pastas = append(a.Pastas, p)
	a.DeathPipes = append(a.DeathPipes, deathPipe...)
	// The pod keeps an address while its pasta is being replaced.
	if p.IPv4 && !slices.Contains(a.PodIPs, pastaAddress) {
		a.PodIPs = append([]string{pastaAddress}, a.PodIPs...)
	}
	if p.IPv6 && !slices.Contains(a.PodIPs, pastaAddress6) {
		a.PodIPs = append(slices.Clip(a.PodIPs), pastaAddress6)
	}
	return nil
}

// runPasta starts pasta, and returns once the pod's device is configured.
func (a *Attachment) runPasta(path string, p *pasta) (deathPipe []int, err error) {
	stderr, err := program.NewTranscript()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stderr.Close() }()
	ready, signal, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = ready.Close() }()
	pid, deathPipe, err := oci.StartWithDeathPipe(path, p.arguments(), [3]*os.File{a.namespace, signal, stderr})
	_ = signal.Close()
	if pid == 0 {
		return nil, fmt.Errorf("start pasta: %w", err)
	}
	if err == nil {
		_ = ready.SetReadDeadline(time.Now().Add(program.Timeout))
		_, err = ready.Read(make([]byte, 32))
	}
	if err == nil {
		err = a.holdPasta(pid, p)
	}
	if err == nil {
		a.reapLater(pid)
		return deathPipe, nil
	}
	closeAll(deathPipe)
	_, _ = reaper.WaitFor(pid)
	if errors.Is(err, io.EOF) {
		err = errors.New(cmp.Or(program.LastLine(stderr), "it ended without a word"))
	}
	return nil, fmt.Errorf("pasta failed: %w", err)
}

// holdPasta takes a pidfd of a pasta that is ready, guards the host's loopback against it, and notes the
// families that it serves. It must come before pasta can be reaped, while the pid is still its own.
func (a *Attachment) holdPasta(pid int, p *pasta) (err error) {
	p.PidFD, err = unix.PidfdOpen(pid, 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	err = guardLoopback(p.PidFD)
	if err == nil {
		// pasta leaves out a family that it finds the host unready for.
		err = oci.InOtherNetwork(a.namespace, func() error {
			addresses := addressesOf(net.InterfaceByName(p.Device))
			p.IPv4, p.IPv6 = slices.Contains(addresses, pastaAddress), slices.Contains(addresses, pastaAddress6)
			if !p.IPv4 && !p.IPv6 {
				return errors.New("it gave the pod no address")
			}
			return nil
		})
	}
	if err != nil {
		_ = unix.Close(p.PidFD)
	}
	return err
}
