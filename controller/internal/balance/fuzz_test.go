package balance

import (
	"slices"
	"testing"
)

// FuzzConversation holds that the state stays small, and that how the bytes
// arrive never decides whether a connection may be moved.
func FuzzConversation(f *testing.F) {
	for i, exchange := range exchanges {
		f.Add([]byte(exchange[0]), []byte(exchange[1]), uint8(i))
	}
	f.Fuzz(func(t *testing.T, requests, answers []byte, size uint8) {
		var whole, pieces conversation
		whole.fromClient(requests)
		if len(answers) > 0 {
			whole.fromApp(answers)
		}
		for piece := range slices.Chunk(requests, int(size)+1) {
			pieces.fromClient(piece)
		}
		for piece := range slices.Chunk(answers, int(size)+1) {
			pieces.fromApp(piece)
		}
		// A first byte that begins no method is judged only while its line is open.
		if pieces.idle() && !whole.idle() {
			t.Fatalf("idle only in pieces: %+v", whole)
		}
		if max(len(pieces.requests.line), len(pieces.answers.line)) > maxLine || len(pieces.open) > maxPipelined+1 {
			t.Fatalf("it holds %+v", pieces)
		}
	})
}
