package logs

import (
	"time"
	"unicode/utf8"

	"podinit/internal/api"
)

// unfinishedDelay is how long the start of a line waits for its end before it is
// stored alone. An ordinary line that takes several writes is whole well before that.
const unfinishedDelay = 200 * time.Millisecond

// unfinished lets `podinit logs` show a prompt, or a row of dots, that has no
// newline yet. Only the record gets such pieces, and its readers join them.
type unfinished struct {
	// stored is how many bytes of the stream's line are in the record already.
	stored int
	// timer runs only while armed, so a quiet app wakes nobody.
	timer *time.Timer
	armed bool
}

// awaitLineEnd starts the timer if a read has left a line unfinished. The sink's lock is held.
func (s *stream) awaitLineEnd() {
	u := &s.unfinished
	if u.armed || len(s.line) == u.stored {
		return
	}
	u.armed = true
	if u.timer == nil {
		u.timer = time.AfterFunc(unfinishedDelay, s.storeUnfinished)
	} else {
		u.timer.Reset(unfinishedDelay)
	}
}

// lineEnded forgets the line, and gives the next one a delay of its own.
func (u *unfinished) lineEnded() {
	if u.armed {
		u.timer.Stop()
	}
	u.stored, u.armed = 0, false
}

func (s *stream) storeUnfinished() {
	s.sink.mu.Lock()
	defer s.sink.mu.Unlock()
	u := &s.unfinished
	u.armed = false
	// cutLine may yet move the last few bytes of a full line to the next.
	end := wholeCharacters(s.line[:min(len(s.line), maxLine-utf8.UTFMax)])
	if end <= u.stored {
		return
	}
	piece := append(s.line[u.stored:end:end], '\n')
	s.emitting(func() { s.store(piece, api.TagUnfinished) })
	u.stored = end
}

// wholeCharacters is the length of text without a last character that is incomplete.
func wholeCharacters(text []byte) int {
	for start := len(text) - 1; start >= max(0, len(text)-utf8.UTFMax); start-- {
		if !utf8.RuneStart(text[start]) {
			continue
		}
		if utf8.FullRune(text[start:]) {
			break
		}
		return start
	}
	return len(text)
}
