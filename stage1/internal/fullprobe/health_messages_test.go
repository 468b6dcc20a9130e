package fullprobe

import "testing"

func framed(message string) []byte {
	return append([]byte{0, 0, 0, 0, byte(len(message))}, message...)
}

func TestDecodeSkipsUnknownFields(t *testing.T) {
	for message, want := range map[string]servingStatus{
		"":                 0,
		"\x08\x02\x08\x01": serving,
		"\x10\x01":         0,
		"\x12\x02\x08\x01": 0,
		"\x10\x80\x01\x1912345678\x22\x02hi\x2d1234\x08\x01": serving,
	} {
		if got, err := decodeHealthResponse(framed(message)); err != nil || got != want {
			t.Errorf("%q decodes to %v, %v; want %v", message, got, err, want)
		}
	}
}

func TestDecodeRefusesMalformedFrames(t *testing.T) {
	for _, frame := range [][]byte{
		{0, 0, 0}, {1, 0, 0, 0, 2, 8, 1}, {0, 0, 0, 0, 3, 8, 1}, append(framed("\x08\x01"), framed("\x08\x01")...),
		framed("\x08"), framed("\x80"), framed("\x08\x81"), framed("\x12\x05hi"), framed("\x191234"), framed("\x0b"),
		framed("\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
	} {
		if got, err := decodeHealthResponse(frame); err == nil {
			t.Errorf("%q decodes to %v", frame, got)
		}
	}
}
