package api

import (
	"bytes"
	"testing"
)

// FuzzFrames holds that the frames read from any bytes are bounded, and give those bytes back.
func FuzzFrames(f *testing.F) {
	for _, seed := range []string{
		"", "\x00", "\x00\x00\x00\x00\x00", "\x01\x00\x00\x00\x02hi\x03\x00\x00\x00\x01\x7f",
		"\x04\x00\x00\x00\x04\x00\x18\x00\x50",
		"\x02\x00\x00\x00\x09short", "\xff\x00\x00\x00\x00", "\x01\xff\xff\xff\xff",
		"\x01\x00\x00\x80\x00" + string(make([]byte, MaxFrame)),
		"\x01\x00\x00\x80\x01" + string(make([]byte, MaxFrame+1)),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		var again bytes.Buffer
		for in, out := bytes.NewReader(sent), (&Frames{W: &again}); ; {
			kind, data, err := ReadFrame(in)
			if len(data) > MaxFrame {
				t.Fatalf("a frame holds %d bytes", len(data))
			} else if err != nil {
				return
			}
			if err := out.Send(kind, data); err != nil || !bytes.Equal(again.Bytes(), sent[:len(sent)-in.Len()]) {
				t.Fatalf("read %q and wrote %q: %v", sent[:len(sent)-in.Len()], again.Bytes(), err)
			}
		}
	})
}

// FuzzPump holds that any output arrives whole, and with no empty frame, which would end an input.
func FuzzPump(f *testing.F) {
	for _, repeats := range []uint16{0, 1, MaxFrame - 1, MaxFrame, MaxFrame + 1} {
		f.Add([]byte{0}, repeats)
	}
	f.Fuzz(func(t *testing.T, piece []byte, repeats uint16) {
		output := bytes.Repeat(piece[:min(len(piece), 8)], int(repeats))
		var wire bytes.Buffer
		(&Frames{W: &wire}).Pump(FrameStdout, bytes.NewReader(output))
		var arrived []byte
		for wire.Len() > 0 {
			kind, data, err := ReadFrame(&wire)
			arrived = append(arrived, data...)
			if err != nil || kind != FrameStdout || len(data) == 0 {
				t.Fatalf("a frame of kind %d and %d bytes: %v", kind, len(data), err)
			}
		}
		if !bytes.Equal(arrived, output) {
			t.Errorf("%d bytes arrived of %d", len(arrived), len(output))
		}
	})
}
