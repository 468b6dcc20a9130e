package vm

import (
	"slices"
	"testing"
)

func TestOnlyAMountKeepsAStateRootFromBeingVolatile(t *testing.T) {
	const root = "/run/state"
	for mount, volatile := range map[string]bool{
		"/dev/vda:/data":             true,
		"/dev/vda:/run/stat":         true,
		"/dev/vda:/run/state/pods":   true,
		"/dev/vda:/run/state":        false,
		"/dev/vda:/run/state/claims": false,
		"tmpfs:/run/state:tmpfs":     false,
	} {
		var s Settings
		if err := s.Set("mount", mount); err != nil {
			t.Fatal(err)
		}
		if got := slices.Contains(launcherEnv(&s, root), volatileRootVariable+"="+root); got != volatile {
			t.Errorf("with mount=%s, volatile is %t", mount, got)
		}
	}
}
