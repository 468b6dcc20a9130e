package container

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"podinit/internal/podtest"
)

// swarm leaves processes that each take any pid that comes free. They give up
// after a minute, and say so.
const swarm = `use POSIX; pipe R, W; my $end = time + 60;
	if (fork) { sysread R, $_, 1; exit 3 }
	while (time < $end) {
		my $pid = fork;
		if (!defined $pid) { syswrite W, "x" unless $told++; select undef, undef, undef, 0.001 } elsif (!$pid) { setsid }
	}
	print "outlasted\n"`

// swarmUser has no other process, so its limit bounds the swarm alone.
func swarmUser() int { return 50000 + rand.N(9000) }

func TestATreeThatTakesEveryFreePidIsEnded(t *testing.T) {
	t.Parallel()
	podtest.Need(t, "perl")
	argv, _ := json.Marshal([]string{"perl", "-e", swarm})
	p := subreaper(
		t,
		fmt.Sprintf(
			`{backoff: {initialSeconds: 0}, apps: [{name: a, command: %s, onFailure: restart, maxRestarts: 3, rlimits: {nproc: 100}, securityContext: {runAsUser: %d}}]}`,
			argv,
			swarmUser(),
		),
	)
	p.Start().Ends(3).Equal(p.Stdout(), "")
}
