//go:build upgrade

package stored

import (
	"os"
	"testing"
)

// earlierVariable names the podinit file of an earlier release, which `make test-upgrade` builds.
const earlierVariable = "PODINIT_TEST_EARLIER"

func TestWorkloadsOfAnEarlierReleaseGoOnRunning(t *testing.T) {
	earlier := os.Getenv(earlierVariable)
	if earlier == "" {
		t.Fatal(earlierVariable + " names no earlier podinit")
	}
	checkPrints(t, "upgrade.sh", earlier, "testdata/upgraded.txt")
}
