package netd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/insomniacslk/dhcp/iana"

	"podinit/vm/netconf"
)

const (
	// A query is sent again after firstTimeout, and then after twice as long each time.
	// After so many tries, which take a minute, it starts over.
	firstTimeout = 250 * time.Millisecond
	tries        = 8
	// grantTimeout is how long a server has to grant what it has offered.
	grantTimeout = 10 * time.Second
)

// acquire gets a new lease.
func (n *nic) acquire(ctx context.Context) (lease, error) {
	for {
		query := n.newQuery(dhcpv4.MessageTypeDiscover)
		offered, err := n.ask(ctx, query, net.IPv4bcast)
		if err != nil {
			return lease{}, err
		}
		query.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeRequest))
		query.UpdateOption(dhcpv4.OptRequestedIPAddress(offered.Address.Addr().AsSlice()))
		query.UpdateOption(dhcpv4.OptServerIdentifier(offered.server))
		attempt, cancel := context.WithTimeout(ctx, grantTimeout)
		granted, err := n.ask(attempt, query, net.IPv4bcast)
		cancel()
		if err == nil && !granted.refused {
			return granted, nil
		}
		if err := pause(ctx); err != nil {
			return lease{}, fmt.Errorf("%s offered an address, but did not grant it; %w", offered.server, err)
		}
	}
}

// accept applies a lease. Name servers that the settings name replace the lease's.
func (n *nic) accept(granted lease) error {
	if len(n.spec.Static.Servers) > 0 {
		granted.Servers = n.spec.Static.Servers
	}
	return n.apply(granted.Config)
}

// keep renews a lease for ever, and gets another if it is lost.
func (n *nic) keep(held lease) {
	for {
		time.Sleep(time.Until(held.asked.Add(held.renewal)))
		next, err := n.renew(held, held.server, held.rebinding)
		if err != nil {
			next, err = n.renew(held, net.IPv4bcast, held.expiry)
		}
		if err != nil || next.refused {
			n.reporter.Warnf("%s has lost its lease of %s", n.name(), held.Address)
			_ = n.apply(netconf.Config{})
			// Only the end of its context makes this fail.
			next, _ = n.acquire(context.Background())
		}
		held = next
		if err := n.accept(held); err != nil {
			n.reporter.Warnf("DHCP on %s: %v", n.name(), err)
		}
	}
}

// renew asks a server to extend a lease, until the lease has that age.
func (n *nic) renew(held lease, server net.IP, age time.Duration) (lease, error) {
	ctx, cancel := context.WithDeadline(context.Background(), held.asked.Add(age))
	defer cancel()
	query := n.newQuery(dhcpv4.MessageTypeRequest)
	query.ClientIPAddr = held.Address.Addr().AsSlice()
	return n.ask(ctx, query, server)
}

// newQuery stands in for dhcpv4.New, which spins until the kernel has gathered entropy.
// In a machine that has just booted, that can take minutes.
func (n *nic) newQuery(kind dhcpv4.MessageType) *dhcpv4.DHCPv4 {
	query := &dhcpv4.DHCPv4{
		OpCode:       dhcpv4.OpcodeBootRequest,
		HWType:       iana.HWTypeEthernet,
		ClientHWAddr: n.link.Attrs().HardwareAddr,
	}
	binary.BigEndian.PutUint32(query.TransactionID[:], rand.Uint32())
	query.UpdateOption(dhcpv4.OptMessageType(kind))
	// The library's buffer must hold the answer once that is unfolded.
	query.UpdateOption(dhcpv4.OptMaxMessageSize(nclient4.MaxMessageSize - (atCookie - atServerName)))
	query.UpdateOption(dhcpv4.OptParameterRequestList(
		dhcpv4.OptionSubnetMask, dhcpv4.OptionClasslessStaticRoute, dhcpv4.OptionRouter,
		dhcpv4.OptionDomainNameServer, dhcpv4.OptionHostName, dhcpv4.OptionDomainName,
		dhcpv4.OptionInterfaceMTU, dhcpv4.OptionRenewTimeValue, dhcpv4.OptionRebindingTimeValue,
	))
	if hostname := n.spec.Static.Hostname; hostname != "" {
		query.UpdateOption(dhcpv4.OptHostName(hostname))
	}
	return query
}

// ask repeats a query until it has a usable answer or the context ends. An error
// on the way, as from a link that is not up yet, is like a packet that was lost.
func (n *nic) ask(ctx context.Context, query *dhcpv4.DHCPv4, server net.IP) (lease, error) {
	asked := time.Now()
	for {
		answer, err := n.exchange(ctx, query, server)
		if err == nil {
			answer.asked = asked
			return answer, nil
		}
		reason := "no server answered"
		if ctx.Err() == nil && !errors.Is(err, nclient4.ErrNoResponse) {
			reason = err.Error()
		}
		if err := pause(ctx); err != nil {
			return lease{}, fmt.Errorf("%s; %w", reason, err)
		}
	}
}

func (n *nic) exchange(ctx context.Context, query *dhcpv4.DHCPv4, server net.IP) (answer lease, err error) {
	var conn net.PacketConn
	if query.ClientIPAddr == nil {
		// This works below IP. The answer may go to an address that the interface does not have yet, and the
		// query must come from 0.0.0.0 (RFC 2131, 4.1), where the kernel would lend it another interface's address.
		conn, err = nclient4.NewRawUDPConn(n.name(), nclient4.ClientPort)
	} else {
		conn, err = server4.NewIPv4UDPConn(n.name(), &net.UDPAddr{Port: nclient4.ClientPort})
	}
	if err != nil {
		return lease{}, fmt.Errorf("open a socket: %w", err)
	}
	client, err := nclient4.NewWithConn(
		unfoldingConn{conn}, query.ClientHWAddr, nclient4.WithTimeout(firstTimeout), nclient4.WithRetry(tries))
	if err != nil {
		return lease{}, errors.Join(err, conn.Close())
	}
	defer func() { _ = client.Close() }()
	isUsable := func(message *dhcpv4.DHCPv4) (usable bool) {
		answer, usable = readAnswer(query.MessageType(), message)
		return usable
	}
	_, err = client.SendAndRead(ctx, &net.UDPAddr{IP: server, Port: nclient4.ServerPort}, query, isUsable)
	return answer, err
}

// pause spaces out two attempts. It fails if the context ends.
func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(time.Second):
		return nil
	}
}
