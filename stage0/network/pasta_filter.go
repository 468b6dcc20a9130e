package network

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guardLoopback drops the frames that a pod addresses to loopback, which older
// versions of pasta deliver to the host's. A filter on pasta's end of the
// device is out of any app's reach, whatever its capabilities.
func guardLoopback(pidfd int) error {
	const fewDescriptors = 1024
	for number := range fewDescriptors {
		fd, err := unix.PidfdGetfd(pidfd, number, 0)
		if errors.Is(err, unix.EBADF) {
			continue
		} else if err != nil {
			return fmt.Errorf("keep the pod off the host's loopback interface: pidfd_getfd: %w", err)
		}
		isTap, err := filterIfTap(fd)
		_ = unix.Close(fd)
		if isTap {
			return err
		}
	}
	return errors.New("it has no tap device")
}

// filterIfTap attaches the filter, if the descriptor is that of a tap device.
func filterIfTap(fd int) (isTap bool, err error) {
	const tunMajor, tunMinor = 10, 200
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR ||
		stat.Rdev != unix.Mkdev(tunMajor, tunMinor) {
		return false, nil
	}
	filter := loopbackFilter()
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TUNATTACHFILTER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return true, fmt.Errorf("keep the pod off the host's loopback interface: %w", errno)
	}
	return true, nil
}

// loopbackFilter drops frames to 127/8, 0/8 and ::/32, which holds ::, ::1 and the mapped IPv4 addresses.
func loopbackFilter() []unix.SockFilter {
	const (
		load, ifEqual, verdict = unix.BPF_LD | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_RET
		// These are offsets in an Ethernet frame.
		protocol, destination4, destination6 = 12, 14 + 16, 14 + 24
		whole, nothing                       = 1<<32 - 1, 0
	)
	return []unix.SockFilter{
		{Code: load | unix.BPF_H, K: protocol},
		{Code: ifEqual, K: unix.ETH_P_IP, Jf: 2},
		{Code: load | unix.BPF_B, K: destination4},
		{Code: ifEqual, K: 127, Jt: 4, Jf: 2},
		{Code: ifEqual, K: unix.ETH_P_IPV6, Jf: 2},
		{Code: load | unix.BPF_W, K: destination6},
		{Code: ifEqual, K: 0, Jt: 1},
		{Code: verdict, K: whole},
		{Code: verdict, K: nothing},
	}
}
