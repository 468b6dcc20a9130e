package main

import (
	"os"
	"os/exec"
	"time"
)

const (
	bootWork, emptyProgram = "boot, CPU time", "empty static Go program"
	// bootRepeats is how many boots make one sample.
	bootRepeats = 20
)

// bootContests weigh what every start of podinit pays before its work: the runtime's start,
// the packages' initialisers and the choice of a role. The empty program is linked as podinit is.
func bootContests(l *lab) []contest {
	boot := func(env []string, words ...string) func() time.Duration {
		return func() (cpu time.Duration) {
			for range bootRepeats {
				cmd := exec.Command(words[0], words[1:]...)
				cmd.Env = env
				must(cmd.Run())
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			return cpu / bootRepeats
		}
	}
	return []contest{{bootWork, []entrant{
		{"podinit", boot([]string{}, l.podinit, "--version"), 0},
		{emptyProgram, boot([]string{}, ".cache/empty"), 0},
		{"the same, with no C library", boot([]string{}, ".cache/empty-pure"), 0},
		{"the full program", boot([]string{"_PODINIT_FULL="}, l.podinit, "--version"), 0},
	}, 1}}
}

// remarkOnCore holds the core's boot and size to their targets.
func (l *lab) remarkOnCore(r *report) {
	const mostBoots, mostMB = 1.5, 10
	if empty := r.find(bootWork, emptyProgram); empty != nil {
		ratio := 1 / empty.Ratio
		l.remarkf("the core boots in %.2f times the CPU time of an %s; target at most %g, %s",
			ratio, emptyProgram, mostBoots, verdict(ratio <= mostBoots))
	}
	if core, err := os.Stat(l.podinit + "-core"); err == nil {
		size := float64(core.Size()) / 1e6
		l.remarkf("the core alone: %.2f MB; target at most %d, %s", size, mostMB, verdict(size <= mostMB))
	}
}
