//go:build stress

package policy_test

import (
	"cmp"
	"flag"
	"os"
	"testing"

	"pgregory.net/rapid"

	"podinit/policy"
)

// TestFaultSimulation is TestRandomHistories with more seeds, and no short history.
func TestFaultSimulation(t *testing.T) {
	for name, value := range map[string]string{
		"rapid.checks": "10000", "rapid.seed": cmp.Or(os.Getenv("PODINIT_TEST_SEED"), "1"),
	} {
		before := flag.Lookup(name).Value.String()
		t.Cleanup(func() { _ = flag.Set(name, before) })
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		w.step(policy.Begin{})
		for d := newDice(rapid.Uint64().Draw(t, "seed")); len(w.history) < 200; {
			w.chaos(d)
		}
		w.calm(w.settled)
		w.endGracefully(oneOf(t, true, false))
		w.checkResult()
		w.checkReplay()
	})
}
