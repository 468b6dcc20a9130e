package remote

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ServeVsock answers the host's connections to a listening socket, which must not block. It returns only an error.
func (s *Server) ServeVsock(listener *os.File) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	for {
		var fd int
		var peer unix.Sockaddr
		var acceptErr error
		err := raw.Read(func(listening uintptr) (done bool) {
			fd, peer, acceptErr = unix.Accept4(int(listening), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
			return !errors.Is(acceptErr, unix.EAGAIN)
		})
		if err != nil {
			return err
		}
		if acceptErr != nil {
			// Descriptors or memory have run out.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if own, _ := unix.Getsockname(fd); !isFromHost(peer, own) {
			_ = unix.Close(fd)
			continue
		}
		go func() {
			conn := os.NewFile(uintptr(fd), "vsock")
			_ = s.serve(conn, &link{to: conn})
			_ = conn.Close()
		}()
	}
}

// isFromHost tells the host's connection from one of this machine. vsock has no namespaces, so any app that may make
// such a socket can dial the port through vsock_loopback. The kernel then names the peer VMADDR_CID_LOCAL, whichever
// address it dialled. A guest of this machine has a number of its own, and dials this one as the host.
func isFromHost(peer, own unix.Sockaddr) bool {
	from, isVsock := peer.(*unix.SockaddrVM)
	to, _ := own.(*unix.SockaddrVM)
	return isVsock && from.CID == unix.VMADDR_CID_HOST && to != nil && to.CID > unix.VMADDR_CID_HOST
}

// ServePort answers the clients of a virtio port, which must not block. It returns only an error.
func (s *Server) ServePort(port *os.File) error {
	raw, err := port.SyscallConn()
	if err != nil {
		return err
	}
	to := &link{to: port}
	for {
		if err := s.serve(&portReader{port: port, raw: raw}, to); !errors.Is(err, io.EOF) {
			return err
		}
	}
}

// A portReader reads a port until it has had data, and then no client for a while.
//
// A port reads as empty while no client is connected. But the kernel learns of a client later than it gets that
// client's first bytes, so one empty read does not mean that the client has gone.
type portReader struct {
	port    *os.File
	raw     syscall.RawConn
	hasRead bool
}

func (r *portReader) Read(buffer []byte) (int, error) {
	const looks, interval = 5, 100 * time.Millisecond
	for range looks {
		n, err := r.readOrPause(buffer, interval)
		if n > 0 || err != nil {
			r.hasRead = true
			return n, err
		}
	}
	return 0, io.EOF
}

// readOrPause waits for data. If the client seems to have gone, it gives up after the pause and returns nothing.
func (r *portReader) readOrPause(buffer []byte, pause time.Duration) (n int, err error) {
	_ = r.port.SetReadDeadline(time.Time{})
	isTimed := false
	pollErr := r.raw.Read(func(fd uintptr) (done bool) {
		n, err = unix.Read(int(fd), buffer)
		if isEmpty := n == 0; isEmpty != isTimed && r.hasRead {
			isTimed = isEmpty
			deadline := time.Time{}
			if isEmpty {
				deadline = time.Now().Add(pause)
			}
			_ = r.port.SetReadDeadline(deadline)
		}
		return n != 0 && !errors.Is(err, unix.EAGAIN)
	})
	if errors.Is(pollErr, os.ErrDeadlineExceeded) {
		return 0, nil
	}
	return max(n, 0), cmp.Or(pollErr, err)
}
