package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
)

// carry writes the pieces as an app would, and returns what was shown and stored.
func carry(t *testing.T, format Format, pieces [][]byte) (shown, stored []byte) {
	t.Helper()
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = read.Close() }()
	all := make(chan []byte)
	go func() {
		text, _ := io.ReadAll(read)
		all <- text
	}()
	sinks := Sinks{}
	sink := sinks.For(int(write.Fd()))
	store := sinks.add(-1, func(lines []byte) error {
		stored = append(stored, lines...)
		return nil
	})
	output, err := NewOutput(Style{Format: format}, 0, "a", sink, sink, store)
	if err != nil {
		t.Fatal(err)
	}
	stdout, _ := output.Writers(7)
	for _, piece := range pieces {
		if _, err := stdout.Write(piece); err != nil {
			t.Fatal(err)
		}
	}
	output.Flush()
	sinks.Flush()
	for _, s := range output.streams {
		_, _ = s.read.Close(), s.write.Close()
	}
	_ = write.Close()
	return <-all, stored
}

// joinStored reads a record as `podinit logs` does.
func joinStored(t *testing.T, stored []byte) (lines []api.JoinedLine) {
	t.Helper()
	var joiner api.LogJoiner
	for text := range bytes.Lines(stored) {
		piece, whole := api.ParseLogLine("a", text)
		if !whole {
			t.Fatalf("stored %.200q", text)
		}
		joiner.Add("", piece, func(line api.JoinedLine) { lines = append(lines, line) })
	}
	return lines
}

// checkCarried holds that the record and each format have every byte, in order.
func checkCarried(t *testing.T, pieces [][]byte) {
	t.Helper()
	written := bytes.Join(pieces, nil)
	isText := utf8.Valid(written)
	for _, format := range []Format{Raw, Prefix, JSON} {
		shown, stored := carry(t, format, pieces)
		var kept, want []byte
		for _, line := range joinStored(t, stored) {
			text := line.Message
			if line.Run != 7 || line.Stream != "stdout" || len(line.Message) > maxLine ||
				isText && !utf8.ValidString(line.Message) {
				t.Fatalf("%s: stored %.200q", format, text)
			}
			kept = append(kept, line.Message...)
			if !line.Partial {
				kept = append(kept, '\n')
			} else if len(kept) < len(written) && len(line.Message) < maxLine-utf8.UTFMax {
				t.Fatalf("%s: a line was cut after %d bytes", format, len(line.Message))
			}
			switch format {
			case Prefix:
				want = fmt.Appendf(want, "a | %s\n", line.Message)
			case JSON:
				entry, rest, _ := bytes.Cut(shown, []byte("\n"))
				var got api.LogLine
				err := json.Unmarshal(entry, &got)
				if err != nil || got.Time.IsZero() || got.App+got.Stream != "astdout" ||
					got.Message != string([]rune(line.Message)) || got.Partial != line.Partial {
					t.Fatalf("%.200q is shown as %.200q: %v", text, entry, err)
				}
				shown = rest
			}
		}
		if format == Raw {
			want = written
		}
		if !bytes.Equal(kept, written) || !bytes.Equal(shown, want) {
			t.Fatalf("%s: of %d bytes, %d were stored; %d were shown, want %d",
				format, len(written), len(kept), len(shown), len(want))
		}
	}
}

// FuzzOutput writes a start, a filler many times, and an end.
func FuzzOutput(f *testing.F) {
	f.Add([]byte("a \"b\" \\\n\n"), []byte("\x00\xff<\u2028\r\n"), uint16(3), []byte("unended"))
	f.Add([]byte("x"), []byte("€"), uint16(20_000), []byte("\n"))
	f.Add([]byte{}, []byte("line\n"), uint16(30_000), []byte{})
	for _, length := range []uint16{maxLine - 1, maxLine, maxLine + 1, 2 * maxLine} {
		f.Add([]byte("\n"), []byte("x"), length, []byte("\ny\n"))
	}
	f.Fuzz(func(t *testing.T, start, filler []byte, times uint16, end []byte) {
		checkCarried(t, [][]byte{start, bytes.Repeat(filler, min(int(times), 200_000/(1+len(filler)))), end})
	})
}

func TestAFloodLosesNoLine(t *testing.T) {
	var pieces [][]byte
	for i := range 200 {
		pieces = append(pieces, fmt.Appendf(nil, "%d %s\n%[1]d", i, strings.Repeat("x", i*i*7%50_000)))
	}
	checkCarried(t, pieces)
}

func TestEmptyLinesWaitForAStalledDiskAtTheirOwnSize(t *testing.T) {
	const lines = 120_000
	sinks, stalled, stored := Sinks{}, make(chan struct{}), 0
	store := sinks.add(-1, func(text []byte) error {
		<-stalled
		stored += bytes.Count(text, []byte("\n"))
		return nil
	})
	sink := sinks.Writer(nil)
	output, err := NewOutput(Style{Format: Raw}, 0, "a", sink, sink, store)
	if err != nil {
		t.Fatal(err)
	}
	stdout, stderr := output.Writers(0)
	for _, stream := range []*os.File{stdout, stderr} {
		if _, err := stream.WriteString(strings.Repeat("\n", lines/2)); err != nil {
			t.Fatal(err)
		}
	}
	output.EndRun()
	close(stalled)
	sinks.Flush()
	if stored != lines {
		t.Errorf("stored %d lines of %d", stored, lines)
	}
}

func TestAFloodWidensOnlyAFewPipes(t *testing.T) {
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = read.Close(), write.Close() }()
	sinks := Sinks{}
	sink, wide, burst := sinks.For(int(write.Fd())), 0, bytes.Repeat([]byte("line\n"), 12_000)
	for i := range maxWidened + 2 {
		output, err := NewOutput(Style{Format: Raw}, i, "a", sink, sink, sinks.Writer(nil))
		if err != nil {
			t.Fatal(err)
		}
		stdout, _ := output.Writers(0)
		// The first burst shows the flood, and the second is passed on without a copy.
		for range 2 {
			shown := make([]byte, len(burst))
			_, writeErr := stdout.Write(burst)
			if _, err := io.ReadFull(read, shown); err != nil || writeErr != nil || !bytes.Equal(shown, burst) {
				t.Fatalf("app %d was not shown as it wrote: %v, %v", i, writeErr, err)
			}
			sinks.Flush()
		}
		if size, _ := unix.FcntlInt(stdout.Fd(), unix.F_GETPIPE_SZ, 0); size >= widePipe {
			wide++
		}
	}
	if wide != maxWidened && os.Getpagesize() == 4096 {
		t.Errorf("%d pipes are wide, want %d", wide, maxWidened)
	}
}
