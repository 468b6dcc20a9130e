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
	"podinit/policy"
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

// admitSession asks the policy whether an app can take a command now, and returns no run if it cannot.
// Otherwise dismissSession must follow. The context ends when the run's processes must.
func (l *loop) admitSession(a *app) (r *run, ctx context.Context, exclusive bool) {
	for _, action := range l.step(policy.ExecAsked{App: a.number}) {
		allowed, ok := action.(policy.AllowExec)
		if !ok {
			continue
		}
		// A change may have made the app anew since the caller found it.
		r = l.numbered[a.number].current
		if allowed.Exclusive {
			r.ctx, r.cancel = context.WithCancel(context.Background())
		}
		r.handlers.Add(1)
		return r, r.ctx, allowed.Exclusive
	}
	return nil, nil, false
}

// dismissSession follows the end of a command that admitSession has allowed.
func (c *controlServer) dismissSession(r *run, exclusive bool) {
	if exclusive {
		r.runtime.Drain(0)
	}
	r.handlers.Done()
	c.onLoop(func() { c.step(policy.ExecEnded{Run: r.id, Exclusive: exclusive}) })
}

// run starts the command, and relays its input and output until it has ended.
// A client that hangs up kills it.
func (s *session) run(ctx context.Context, r *run, exclusive bool, client io.Reader) (code int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	adopted, release := killOnCancel(ctx)
	defer release()
	cmd, err := s.command()
	kind := spawnExec
	if exclusive {
		kind = spawnExclusive
	}
	var process *reaper.Process
	if err == nil {
		process, err = r.spawn(kind, cmd, adopted)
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

// command makes the command's terminal or pipes, and keeps PID 1's ends.
func (s *session) command() (cmd oci.Command, err error) {
	cmd = oci.Command{Argv: s.Command, Env: s.Env, Dir: s.Dir, User: s.User}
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
		*theirs = write
		s.outputs = append(s.outputs, os.NewFile(uintptr(readFD), "output"))
	}
	if s.Stdin {
		cmd.Stdin, s.input, err = logs.InputPipe()
	}
	return cmd, err
}

// relayInput passes on the client's input and resizes, until the client has gone.
func (s *session) relayInput(client io.Reader) {
	for {
		kind, data, err := api.ReadFrame(client)
		switch {
		case err != nil:
			return
		case s.input == nil:
		case kind == api.FrameResize && len(data) == 4:
			rows, columns := binary.BigEndian.Uint16(data), binary.BigEndian.Uint16(data[2:])
			winsize.Set(s.input, &unix.Winsize{Row: rows, Col: columns})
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

// feed writes to the command's input, and reports whether the client is still there. Its hang-up
// lies behind the input that it has sent, so reading on would never find it.
func (s *session) feed(data []byte) bool {
	for {
		_ = s.input.SetWriteDeadline(time.Now().Add(hangUpInterval))
		written, err := s.input.Write(data)
		data = data[written:]
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			_ = s.input.SetWriteDeadline(time.Time{})
			return true
		}
		if control.HasHungUp(s.conn) {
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
		s.frames.Pump(api.FrameStdout+byte(i), io.LimitReader(nonblockingReader{output}, largestPipe))
		_ = output.Close()
	}
	_ = s.input.Close()
}

// A nonblockingReader fails where a read would wait.
type nonblockingReader struct{ file *os.File }

func (r nonblockingReader) Read(buffer []byte) (n int, err error) {
	raw, err := r.file.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), buffer) })
	}
	if n <= 0 {
		return 0, errors.Join(io.EOF, err)
	}
	return n, nil
}
