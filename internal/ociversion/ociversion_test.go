package ociversion

import "testing"

// The changes are those of runtime-spec's ChangeLog: #1094 in 1.1.0, and #1262 and #1279 in 1.3.0.
func TestMeaningsByVersion(t *testing.T) {
	for _, c := range []struct {
		version                     string
		strictCapabilities, since13 bool
	}{
		{"1.0.0", true, false},
		{"1.0.1", true, false},
		{"1.0.2", true, false},
		{"1.0.2-dev", false, false},
		{"1.1.0-rc.3", false, false},
		{"1.2", false, false},
		{"1.2.1+dev", false, false},
		{"1.3.0", false, true},
		{"1.3.0+dev", false, true},
		{"1.10.0", false, true},
	} {
		if got := UnknownCapabilityIsAnError(c.version); got != c.strictCapabilities {
			t.Errorf("UnknownCapabilityIsAnError(%q) = %v", c.version, got)
		}
		if got := ZeroPidsIsALimit(c.version); got != c.since13 {
			t.Errorf("ZeroPidsIsALimit(%q) = %v", c.version, got)
		}
		if got := PoststartCanFail(c.version); got != c.since13 {
			t.Errorf("PoststartCanFail(%q) = %v", c.version, got)
		}
	}
}
