package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
)

// An Uplink is the way out of a namespace's shared network. It does a helper's work on a goroutine.
type Uplink struct {
	UplinkConfig
	helper helper
	// deathPipes keep each pasta alive, by its device.
	deathPipes map[string][]int
	// stop is an eventfd, and stopped is closed when the goroutine has seen it.
	stop    int
	stopped chan struct{}
}

// UplinkConfig says which network an Uplink is for.
type UplinkConfig struct {
	// Namespace is the name of the network's, and Dir holds the record of what CNI plugins have done.
	Namespace, Dir string
	Network        *os.File
	Warn           func(error)
	// Changed is given the first state before the Uplink is returned, and then the state after each round.
	Changed func(UplinkState)
}

// An UplinkState is all that another process needs to carry an Uplink on. Its descriptors keep pasta alive.
type UplinkState struct {
	Text []byte
	// Descriptors has a pidfd and the two ends of a death pipe for each pasta.
	Descriptors []int
	HostIPs     []string
	IPv6        bool
}

const descriptorsPerPasta = 3

// Close closes the descriptors.
func (s UplinkState) Close() { closeAll(s.Descriptors) }

func newUplink(config UplinkConfig, a *Attachment) *Uplink {
	u := &Uplink{UplinkConfig: config, deathPipes: map[string][]int{}}
	a.namespace = config.Network
	u.helper = helper{Attachment: a, receiver: u.receive}
	return u
}

// StartUplink connects a network. Under Auto it returns an Uplink even with an error, since that goes on trying.
func StartUplink(config UplinkConfig, settings Settings) (*Uplink, error) {
	u := newUplink(config, &Attachment{
		Settings:     settings,
		PodName:      "network",
		PodNamespace: config.Namespace,
		Dir:          config.Dir,
		// The network has a name server of its own.
		DNS: dnsState{Fixed: true},
	})
	h, routes := &u.helper, readDefaultRoutes()
	var warning error
	if settings.Name != Auto {
		if err := h.join(settings.Name, routes); err != nil {
			return nil, errors.Join(err, u.Leave())
		}
		u.deathPipes[PodInterface] = h.DeathPipes
	} else if warning = h.rejoin(routes); warning != nil {
		h.LastWarning = warning.Error()
	}
	h.noteAddresses(routes)
	if err := u.begin(); err != nil {
		return nil, err
	}
	return u, warning
}

// ResumeUplink carries on the Uplink of a process that has ended. It takes over the descriptors.
func ResumeUplink(config UplinkConfig, state UplinkState) (*Uplink, error) {
	a := &Attachment{}
	err := json.Unmarshal(state.Text, a)
	if err == nil && len(state.Descriptors) != descriptorsPerPasta*len(a.Pastas) {
		err = errors.New("its descriptors are missing")
	}
	if err != nil {
		state.Close()
		return nil, fmt.Errorf("take over the network's way out: %w", err)
	}
	u := newUplink(config, a)
	for i := range a.Pastas {
		own := state.Descriptors[descriptorsPerPasta*i:][:descriptorsPerPasta]
		a.Pastas[i].PidFD, u.deathPipes[a.Pastas[i].Device] = own[0], own[1:]
	}
	if err := u.begin(); err != nil {
		return nil, err
	}
	return u, nil
}

func (u *Uplink) begin() (err error) {
	u.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		u.release()
		return os.NewSyscallError("eventfd", err)
	}
	u.stopped = make(chan struct{})
	u.report()
	go u.follow()
	return nil
}

// receive takes what a helper would send to PID 1.
func (u *Uplink) receive(update link.NetworkUpdate, descriptors []int) {
	if update.PastaDevice != "" {
		closeAll(u.deathPipes[update.PastaDevice])
		u.deathPipes[update.PastaDevice] = descriptors
	}
	if update.Warning != "" {
		u.Warn(fmt.Errorf("the namespace's network: %s", update.Warning))
	}
}

func (u *Uplink) report() {
	h := &u.helper
	h.DeathPipes = nil
	state := UplinkState{HostIPs: h.HostIPs}
	state.Text, _ = json.Marshal(h.Attachment)
	state.IPv6 = slices.ContainsFunc(h.PodIPs, func(address string) bool { return strings.Contains(address, ":") })
	for _, p := range h.Pastas {
		for _, fd := range append([]int{p.PidFD}, u.deathPipes[p.Device]...) {
			copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			if err != nil {
				state.Close()
				u.Warn(fmt.Errorf("keep the network's way out: %w", err))
				return
			}
			state.Descriptors = append(state.Descriptors, copied)
		}
	}
	u.Changed(state)
}

func (u *Uplink) follow() {
	defer close(u.stopped)
	h := &u.helper
	for timeout := firstLook; ; {
		var watched []unix.PollFd
		for _, fd := range slices.Concat([]int{u.stop}, h.Watch.Events, h.pastaDescriptors()) {
			watched = append(watched, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
		}
		if _, err := unix.Poll(watched, int(timeout.Milliseconds())); errors.Is(err, unix.EINTR) {
			continue
		}
		if watched[0].Revents != 0 {
			return
		}
		time.Sleep(settleTime)
		timeout = h.round()
		u.report()
	}
}

// halt stops following the host. It may be called again.
func (u *Uplink) halt() {
	if u.stopped == nil {
		return
	}
	_, _ = unix.Write(u.stop, []byte{1, 0, 0, 0, 0, 0, 0, 1})
	<-u.stopped
	_ = unix.Close(u.stop)
	u.stopped = nil
}

// Leave takes the network off the host's CNI network, if it is on one. Close must follow.
func (u *Uplink) Leave() error {
	u.halt()
	return leaveCNI(u.Dir, u.Network)
}

// Close stops following the host. pasta ends once the last state has been closed too.
func (u *Uplink) Close() {
	u.halt()
	u.release()
}

func (u *Uplink) release() {
	h := &u.helper
	closeAll(slices.Concat(h.Watch.Events, h.Watch.Held, h.pastaDescriptors()))
	for _, pipe := range u.deathPipes {
		closeAll(pipe)
	}
}
