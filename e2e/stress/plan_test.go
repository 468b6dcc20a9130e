package stress

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

// load chooses between the plan's figure and the quick cut's.
func load[T any](full, quick T) T {
	if fullPlan {
		return full
	}
	return quick
}

// guestBinary is where scripts/vm.sh puts this test. Only there may it set the clock.
const guestBinary = "/files/stress.test"

func inGuest() bool {
	self, _ := os.Executable()
	return self == guestBinary
}

// A trial is one row of the plan under one kind of isolation.
type trial struct {
	*testing.T
	isolated bool
	dice     *rand.Rand
}

func under(t *testing.T, isolation string, row func(trial)) {
	t.Run(isolation, func(t *testing.T) {
		seed, err := strconv.ParseUint(cmp.Or(os.Getenv("PODINIT_TEST_SEED"), "1"), 10, 64)
		must(t, err)
		inCell(t, func() { row(trial{t, isolation == "pod", rand.New(rand.NewPCG(seed, 0))}) })
	})
}

func inPod(t *testing.T, row func(trial)) {
	t.Parallel()
	under(t, "pod", row)
}

func everywhere(t *testing.T, row func(trial)) {
	inPod(t, row)
	under(t, "none", row)
}

// pod is podtest.New. Under either isolation, apps have busybox and find the shared directory at v.
func (t trial) pod(manifest string, flags ...string) *podtest.Pod {
	t.Helper()
	if t.isolated {
		return podtest.New(t.T, manifest, flags...)
	}
	return podtest.New(
		t.T,
		strings.ReplaceAll(manifest, "<<: *app,", ""),
		append(flags, "--isolation=none", "-e", "PATH="+podtest.Rootfs(t)+"/bin")...)
}

// supervisor is the pod's PID 1, or the podinit that stands in its place.
func (t trial) supervisor(p *podtest.Pod) int {
	if t.isolated {
		return p.Init()
	}
	return p.Cmd.Process.Pid
}

// within asserts a time bound, which only the full plan may do.
func (t trial) within(what string, took, bound time.Duration) {
	t.Helper()
	t.Logf("%s: %v", what, took.Round(time.Millisecond))
	if fullPlan && took > bound {
		t.Errorf("%s took more than %v", what, bound)
	}
}

// pauseUpTo chooses the point at which a fault strikes.
func (t trial) pauseUpTo(span time.Duration) { time.Sleep(time.Duration(t.dice.Int64N(int64(span)))) }

// collect runs gc twice: the first must leave nothing, and the second find nothing.
func collect(p *podtest.Pod) {
	p.Do(0, "gc")
	p.Equal(fmt.Sprint(p.Remains()), "[]")
	p.Equal(p.Do(0, "gc"), "")
}

// capped starts podinit in a cgroup with those caps, and shows it the pids limit as a container would.
func (t trial) capped(p *podtest.Pod, memory, pids int) {
	leaves := newCgroup(t.T, memory, pids)
	view := "/sys/fs/cgroup/pids"
	if onlyCgroupV2() {
		view = "/sys/fs/cgroup"
	}
	p.Wrap(fmt.Sprintf(`for leaf in %s; do echo $$ >$leaf/cgroup.procs; done
		exec unshare -m sh -c "mount --bind ${leaf%%/*} %s"' && exec "$@"' sh "$@"`, strings.Join(leaves, " "), view))
}

// A gate is a FIFO from which an app reads a line each time it may go on.
type gate struct{ *os.File }

func (t trial) newGate(p *podtest.Pod, name string) gate {
	p.Must(syscall.Mkfifo(p.Path(name), 0o666))
	file, err := os.OpenFile(p.Path(name), os.O_RDWR, 0)
	p.Must(err)
	t.Cleanup(func() { _ = file.Close() })
	return gate{file}
}

func (g gate) open(word any) { _, _ = fmt.Fprintln(g, word) }

func lines(p *podtest.Pod, name string) int { return strings.Count(p.Read(name), "\n") }

// requireExits checks that an app has exited that often, always in that way.
func requireExits(p *podtest.Pod, app string, times int, how string) {
	var exits strings.Builder
	for _, e := range p.Events("exited") {
		if e.App == app {
			fmt.Fprintln(&exits, e.Reason, *e.ExitCode)
		}
	}
	p.Equal(exits.String(), strings.Repeat(how+"\n", times))
}

// instrumented must be called before a cell is entered, too.
func instrumented(t *testing.T) string {
	const variable = "PODINIT_TEST_INSTRUMENTED"
	if !insideCell() {
		must(t, os.Setenv(variable, podtest.Instrumented(t)))
	}
	return os.Getenv(variable)
}
