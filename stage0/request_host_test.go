package stage0

import "testing"

func TestMachineIsDescribed(t *testing.T) {
	if m := ThisMachine(); m.Name == "" || m.CPUs < 1 || m.MemoryBytes < 1<<20 {
		t.Errorf("got %+v", m)
	}
}
