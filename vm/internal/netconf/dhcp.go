package netconf

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func everyServer() netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, 255}) }

func (n *nic) query(kind byte) query {
	return query{kind: kind, id: rand.Uint32(), hardware: n.link.Attrs().HardwareAddr, hostname: n.spec.static.hostname}
}

// acquire gets a new lease.
func (n *nic) acquire(ctx context.Context) (lease, error) {
	for {
		q := n.query(discover)
		offered, err := n.ask(ctx, q, everyServer())
		if err != nil {
			return lease{}, err
		}
		q.kind, q.wanted, q.server = request, offered.address.Addr(), offered.server
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		granted, err := n.ask(attempt, q, everyServer())
		cancel()
		if err == nil && granted.kind == ack {
			return granted, nil
		}
		select {
		case <-ctx.Done():
			return lease{}, fmt.Errorf(
				"%s offered an address, but did not grant it; %w",
				offered.server,
				context.Cause(ctx),
			)
		case <-time.After(time.Second):
		}
	}
}

func (n *nic) accept(granted lease) error {
	if len(n.spec.static.servers) > 0 {
		granted.servers = n.spec.static.servers
	}
	return n.apply(granted.config)
}

// keep renews a lease for ever, and gets another if it is lost.
func (n *nic) keep(held lease) {
	for name := n.link.Attrs().Name; ; {
		time.Sleep(time.Until(held.asked.Add(held.renewal)))
		next, err := n.renew(held, held.server, held.rebinding)
		if err != nil {
			next, err = n.renew(held, everyServer(), held.expiry)
		}
		if err != nil || next.kind == nak {
			n.say("warning: %s has lost its lease of %s", name, held.address)
			_ = n.apply(config{})
			for next, err = n.acquire(context.Background()); err != nil; next, err = n.acquire(context.Background()) {
				n.say("warning: DHCP on %s: %v", name, err)
				time.Sleep(time.Minute)
			}
		}
		held = next
		if err := n.accept(held); err != nil {
			n.say("warning: DHCP on %s: %v", name, err)
		}
	}
}

func (n *nic) renew(held lease, server netip.Addr, until time.Duration) (lease, error) {
	ctx, cancel := context.WithDeadline(context.Background(), held.asked.Add(until))
	defer cancel()
	q := n.query(request)
	q.own = held.address.Addr()
	next, err := n.ask(ctx, q, server)
	if err != nil {
		// A fault of our own does not end the lease early.
		<-ctx.Done()
	}
	return next, err
}

// ask repeats a query, ever more slowly, until it is answered.
func (n *nic) ask(ctx context.Context, q query, server netip.Addr) (lease, error) {
	sender, err := openSender(n.link.Attrs().Name)
	if err != nil {
		return lease{}, fmt.Errorf("open a socket: %w", err)
	}
	defer func() { _ = unix.Close(sender) }()
	receiver, err := openReceiver(n.link.Attrs().Index)
	if err != nil {
		return lease{}, fmt.Errorf("open a packet socket: %w", err)
	}
	defer func() { _ = receiver.Close() }()
	defer context.AfterFunc(ctx, func() { _ = receiver.Close() })()
	asked, packet := time.Now(), make([]byte, 9000)
	for pause := 250 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Minute) {
		// A link that is not up yet is like a packet that was lost.
		_ = unix.Sendto(
			sender,
			q.encode(),
			unix.MSG_DONTWAIT,
			&unix.SockaddrInet4{Port: serverPort, Addr: server.As4()},
		)
		_ = receiver.SetReadDeadline(time.Now().Add(pause + rand.N(pause/4)))
		for {
			size, err := receiver.Read(packet)
			if errors.Is(err, unix.ENETDOWN) {
				continue
			} else if err != nil {
				break
			}
			if answer, ok := q.readAnswer(udpPayload(packet[:size])); ok {
				answer.asked = asked
				return answer, nil
			}
		}
	}
	return lease{}, fmt.Errorf("no server answered; %w", context.Cause(ctx))
}

func openSender(device string) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	err = errors.Join(
		unix.SetsockoptInt(
			fd,
			unix.SOL_SOCKET,
			unix.SO_BROADCAST,
			1,
		),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.BindToDevice(fd, device),
		unix.Bind(fd, &unix.SockaddrInet4{Port: clientPort}),
	)
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

// openReceiver listens below IP, since an answer may go to an address that the interface does not have yet.
func openReceiver(index int) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	const protocolAt, portAt = 9, 2
	udpToClient := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: protocolAt},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.IPPROTO_UDP, Jf: 4},
		{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH},
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_IND, K: portAt},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: clientPort, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0xffff},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	ip := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
	err = errors.Join(
		unix.SetsockoptSockFprog(
			fd,
			unix.SOL_SOCKET,
			unix.SO_ATTACH_FILTER,
			&unix.SockFprog{Len: uint16(len(udpToClient)), Filter: &udpToClient[0]},
		),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: ip, Ifindex: index}),
	)
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "dhcp"), nil
}
