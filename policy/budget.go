package policy

import (
	"time"

	"podinit/manifest"
)

// A budget allows a number of restarts, in all or within a sliding window.
type budget struct {
	limit  *int
	window *manifest.Seconds
	total  int
	recent []Instant
}

func (b *budget) used(now Instant) int {
	if b.window == nil {
		return b.total
	}
	// As in OTP, a restart exactly one window old still counts.
	for len(b.recent) > 0 && b.recent[0].add(b.window.Duration()) < now {
		b.recent = b.recent[1:]
	}
	return len(b.recent)
}

func (b *budget) spent(now Instant) bool { return b.limit != nil && b.used(now) >= *b.limit }

func (b *budget) charge(now Instant) {
	b.total++
	if b.window != nil {
		b.recent = append(b.recent, now)
	}
}

func (b *budget) reset() { b.total, b.recent = 0, nil }

func (b *budget) String() string { return DescribeBudget(b.limit, b.window) }

// DescribeBudget gives a restart budget in words, such as "4 restarts in 60s".
func DescribeBudget(limit *int, window *manifest.Seconds) string {
	switch {
	case limit == nil:
		return "unlimited restarts"
	case window == nil:
		return plural(*limit, "restart")
	default:
		return plural(*limit, "restart") + " in " + seconds(window.Duration())
	}
}

// A backoff spaces out restarts. Without settings it never delays.
type backoff struct {
	settings *manifest.Backoff
	next     time.Duration
}

// delay returns the wait before restarting something that had been up this long.
func (b *backoff) delay(uptime time.Duration) time.Duration {
	if b.settings == nil {
		return 0
	}
	if uptime > b.settings.ResetSeconds.Duration() {
		b.next = 0
	}
	delay := b.next
	b.next = min(max(2*delay, b.settings.InitialSeconds.Duration()), b.settings.MaxSeconds.Duration())
	return delay
}
