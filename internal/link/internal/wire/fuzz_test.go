package wire

import (
	"bufio"
	"bytes"
	"math"
	"reflect"
	"testing"
)

type sample struct {
	Text   string
	Bytes  []byte
	Signed int64
	Small  uint8
	Float  float64
	Flag   bool
	Words  []string
	Table  map[string]*int64
	Next   *sample
}

// FuzzRoundTrip fuzzes values and not bytes, since only podinit itself writes to the link.
func FuzzRoundTrip(f *testing.F) {
	f.Add("", []byte{}, int64(0), 0.0, uint(0))
	f.Add("a\x00\xff", bytes.Repeat([]byte{0x80}, 300), int64(math.MinInt64), -1e-300, uint(320))
	f.Fuzz(func(t *testing.T, text string, data []byte, number int64, float float64, cut uint) {
		if math.IsNaN(float) {
			return
		}
		sent := &sample{
			text, data, number, uint8(number), float, number < 0, []string{text, ""},
			map[string]*int64{text: &number, "none": nil}, &sample{Bytes: data, Words: []string{}},
		}
		encoded := Encode(sent)
		in := bufio.NewReader(bytes.NewReader(append(encoded, 15)))
		got, err := Decode[sample](in)
		if next, _ := in.ReadByte(); err != nil || next != 15 || !reflect.DeepEqual(got, sent) {
			t.Fatalf("got %+v, %v, and then %d", got, err, next)
		}
		if _, err := Decode[sample](bufio.NewReader(bytes.NewReader(encoded[:cut%uint(len(encoded))]))); err == nil {
			t.Fatal("a value that was cut short was accepted")
		}
	})
}
