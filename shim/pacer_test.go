package shim

import (
	"testing"
	"time"
)

func TestRestartsArePaced(t *testing.T) {
	const apps, burst = 2, 12
	p, now := newPacer(apps), time.Now()
	for i := 1; i <= burst+3; i++ {
		if got, want := p.reserve(now), time.Duration(max(0, i-burst))*restartInterval; got != want {
			t.Errorf("restart %d waits %v, want %v", i, got, want)
		}
	}
	if got := p.reserve(now.Add(2 * time.Second)); got != 0 {
		t.Errorf("after a rest, a restart waits %v", got)
	}
}
