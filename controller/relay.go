package controller

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"podinit/manifest"
	"podinit/stage0"
)

// relay gives an attached pod pipes for its output. What it returns waits for their end.
func (v *voice) relay(p *pod, apps int, ties *stage0.Owner) (finish func(), err error) {
	var pumps sync.WaitGroup
	finish = func() {
		_, _ = ties.Stdout.Close(), ties.Stderr.Close()
		v.await(pumps.Wait)
	}
	for theirs, to := range map[**os.File]*lineWriter{&ties.Stdout: v.stdout, &ties.Stderr: v.stderr} {
		var ours *os.File
		if ours, *theirs, err = os.Pipe(); err != nil {
			finish()
			return nil, err
		}
		pumps.Go(func() {
			v.pump(ours, to, p, apps)
			_ = ours.Close()
		})
	}
	return finish, nil
}

func (v *voice) pump(from io.Reader, to *lineWriter, p *pod, apps int) {
	// PID 1 cuts the lines that it formats, so only a raw one can be longer.
	const longest = 256 << 10
	var line, out []byte
	for reader := bufio.NewReader(from); ; {
		part, err := reader.ReadSlice('\n')
		line = append(line, part...)
		if errors.Is(err, bufio.ErrBufferFull) && len(line) < longest {
			continue
		}
		if len(line) > 0 {
			out, line = v.label(out, line, p, apps), line[:0]
		}
		if waiting, _ := reader.Peek(reader.Buffered()); len(out) > 0 && bytes.IndexByte(waiting, '\n') < 0 {
			to.write(out)
			out = out[:0]
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// label appends a line of a pod's output, with the pod's name. What PID 1 says of a
// stop that the controller asked for is no news.
func (v *voice) label(out, line []byte, p *pod, apps int) []byte {
	switch v.host.LogFormat {
	case "raw":
		return append(out, line...)
	case "json":
		return append(fmt.Appendf(out, `{"pod":%q,`, p.Name), line[1:]...)
	}
	app, text, found := bytes.Cut(line, []byte(" | "))
	message, isOwn := bytes.CutPrefix(line, []byte("podinit: "))
	switch isApp := found && manifest.IsName(string(bytes.TrimRight(app, " "))); {
	case isApp && apps == 1:
		return append(append(append(out, p.Name...), " | "...), text...)
	case isApp:
		return append(append(append(out, p.Name...), '/'), line...)
	case p.dismissed.Load() && !bytes.HasPrefix(message, []byte("warning: ")):
		return out
	case isOwn:
		return fmt.Appendf(out, "podinit: %s: %s", p.Name, message)
	default:
		return append(out, line...)
	}
}
