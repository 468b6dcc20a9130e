package network

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"podinit/internal/link"
	"podinit/stage0/network/internal/program"

	"golang.org/x/sys/unix"
)

// minPastaLife spaces out the restarts of a pasta that keeps ending.
const minPastaLife = time.Second

// follow brings the pod's network in line with the host as it is now.
func (h *helper) follow() error {
	// The watch is renewed before anything is read, so that no change falls in between.
	watchErr := h.Watch.renew(h.resolverFiles())
	before := h.Network
	routes := readDefaultRoutes()
	var joinErr error
	if !h.HostNetwork {
		joinErr = h.rejoin(routes)
	}
	h.noteAddresses(routes)
	// A socket keeps the address that the host had when it was connected.
	moved := !slices.Equal(before.HostIPs, h.HostIPs)
	dnsErr := h.provideDNS(moved)
	if len(h.Resolver) > 0 {
		h.send(link.NetworkUpdate{Resolver: true}, h.Resolver...)
	}
	if moved || !slices.Equal(before.PodIPs, h.PodIPs) || !bytes.Equal(before.ResolvConf, h.ResolvConf) {
		h.send(link.NetworkUpdate{Network: &h.Network})
	}
	return errors.Join(watchErr, joinErr, dnsErr)
}

// rejoin gives the pod a way out for each family that the host has a route for.
func (h *helper) rejoin(routes defaultRoutes) (err error) {
	h.dropEndedPastas()
	running := len(h.Pastas)
	switch {
	case !routes.exist():
	case h.Joined == "":
		err = h.joinAny(routes)
	case h.Joined == Pasta:
		err = h.startPasta(routes)
	}
	if len(h.Pastas) > running {
		h.send(link.NetworkUpdate{PastaDevice: h.Pastas[running].Device}, h.DeathPipes...)
	}
	switch {
	case err == nil:
		return nil
	case running == 0:
		return fmt.Errorf("the pod cannot reach out: %w", err)
	case h.Pastas[0].IPv4:
		return fmt.Errorf("the pod cannot reach out over IPv6: %w", err)
	default:
		return fmt.Errorf("the pod cannot reach out over IPv4: %w", err)
	}
}

// dropEndedPastas forgets those that have ended. It also ends one that
// forwards DNS to a server that the host no longer uses.
func (h *helper) dropEndedPastas() {
	forwardTo := h.serverToForward()
	h.Pastas = slices.DeleteFunc(h.Pastas, func(p pasta) bool {
		switch {
		case p.endsWithin(0):
			time.Sleep(min(time.Until(p.Started.Add(minPastaLife)), minPastaLife))
			h.send(link.NetworkUpdate{Warning: "pasta has ended, and the pod's outgoing connections with it; " +
				"podinit starts another"})
		case p.IPv4 && forwardTo.IsValid() && forwardTo != p.ForwardsTo:
			_ = unix.PidfdSendSignal(p.PidFD, unix.SIGKILL, nil, 0)
			p.endsWithin(program.Timeout)
		default:
			return false
		}
		// This reaps it if it was the helper's own child.
		_ = unix.Waitid(unix.P_PIDFD, p.PidFD, nil, unix.WEXITED|unix.WNOHANG, nil)
		_ = unix.Close(p.PidFD)
		return true
	})
}
