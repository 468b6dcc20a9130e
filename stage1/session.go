package stage1

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/internal/logs"
	"podinit/internal/winsize"
	"podinit/oci"
	"podinit/reaper"
)

// A session is one `podinit exec`. The command gets pipes or a terminal of its
// own, never the client's.
type session struct {
	api.ExecRequest
	frames *api.Frames
	conn   net.Conn
	// input and outputs are PID 1's ends. A terminal is both.
	input   *os.File
	outputs []*os.File
	pumps   sync.WaitGroup
}

// admitSession returns no run if the app cannot take a command now.
func (l *loop) admitSession(a *app) (r *run, ctx context.Context, alone bool) {
	r = a.current
	held := l.policy.Status().Held
	switch {
	case r == nil || l.code != nil:
		return nil, nil, false
	case r.up:
	case held && r.inspected.CompareAndSwap(false, true):
		r.ctx, r.cancel = context.WithCancel(context.Background())
		alone = true
	default:
		return nil, nil, false
	}
	r.helpers.Add(1)
	return r, r.ctx, alone
}

func (r *run) dismissSession(alone bool) {
	if alone {
		r.box.Drain(0)
		r.inspected.Store(false)
	}
	r.helpers.Done()
}

// run returns when the command has ended. A client that hangs up kills it.
func (s *session) run(ctx context.Context, r *run, alone bool, client io.Reader) (code int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	adopted, release := killOnCancel(ctx)
	defer release()
	cmd, err := s.command()
	as := asHelper
	if alone {
		as = asAlone
	}
	var process *reaper.Process
	if err == nil {
		process, err = r.spawn(as, cmd, adopted)
	}
	for _, theirs := range []*os.File{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		_ = theirs.Close()
	}
	if err != nil {
		return 0, err
	}
	for i, output := range s.outputs {
		s.pumps.Go(func() { s.frames.Pump(api.FrameStdout+byte(i), output) })
	}
	go func() {
		s.relayInput(client)
		cancel()
	}()
	return process.Wait().Code, nil
}

func (s *session) command() (cmd oci.Command, err error) {
	cmd = oci.Command{Argv: s.Command, Env: s.Env, Dir: s.Dir}
	if s.Terminal {
		cmd.Terminal = &oci.Terminal{
			Rows:    s.Rows,
			Columns: s.Columns,
			Opened:  func(master *os.File) { s.input, s.outputs = master, []*os.File{master} },
		}
		return cmd, nil
	}
	for _, theirs := range []**os.File{&cmd.Stdout, &cmd.Stderr} {
		readFD, write, err := logs.Pipe()
		if err != nil {
			return cmd, err
		}
		*theirs, s.outputs = write, append(s.outputs, os.NewFile(uintptr(readFD), "output"))
	}
	if s.Stdin {
		cmd.Stdin, s.input, err = logs.InputPipe()
	}
	return cmd, err
}

// relayInput returns when the client has gone.
func (s *session) relayInput(client io.Reader) {
	for {
		kind, data, err := api.ReadFrame(client)
		switch {
		case err != nil:
			return
		case s.input == nil:
		case kind == api.FrameResize && len(data) == 4:
			winsize.Set(s.input, &unix.Winsize{Row: binary.BigEndian.Uint16(data), Col: binary.BigEndian.Uint16(data[2:])})
		case kind != api.FrameStdin:
		case len(data) > 0:
			if !s.feed(data) {
				return
			}
		case s.Terminal:
			_, _ = s.input.Write([]byte{endOfText})
		default:
			_ = s.input.Close()
		}
	}
}

// hangUpInterval is how often a client is looked at while the command takes no input.
const hangUpInterval = 250 * time.Millisecond

// feed reports whether the client is still there. Its hang-up lies behind the
// input that it has sent, so reading on would never find it.
func (s *session) feed(data []byte) bool {
	for {
		_ = s.input.SetWriteDeadline(time.Now().Add(hangUpInterval))
		written, err := s.input.Write(data)
		data = data[written:]
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			_ = s.input.SetWriteDeadline(time.Time{})
			return true
		} else if control.HasHungUp(s.conn) {
			return false
		}
	}
}

// finishOutput sends what the command wrote. A process that it left behind may
// hold its output open, so this stops at what is there.
func (s *session) finishOutput() {
	for _, output := range s.outputs {
		_ = output.SetReadDeadline(time.Now())
	}
	s.pumps.Wait()
	for i, output := range s.outputs {
		const largestPipe = 1 << 20
		s.frames.Pump(api.FrameStdout+byte(i), io.LimitReader(impatientReader{output}, largestPipe))
		_ = output.Close()
	}
	_ = s.input.Close()
}

// An impatientReader fails where a read would wait.
type impatientReader struct{ file *os.File }

func (r impatientReader) Read(buffer []byte) (n int, err error) {
	raw, err := r.file.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), buffer) })
	}
	if n <= 0 {
		return 0, errors.Join(io.EOF, err)
	}
	return n, nil
}
