// Command bench measures podinit beside its peers, in one interleaved run.
// Run it from the project's root, under scripts/sandbox.sh: `make bench`.
package main

import (
	"flag"
	"log"
	"regexp"
	"slices"
	"time"
)

// A contest is one piece of work, done by podinit first and then by its peers.
type contest struct {
	name     string
	entrants []entrant
	// rounds divides the number of rounds, for slow work. It may also be a kind of contest.
	rounds int
}

const (
	// ownSamples: each entrant is asked once, for a figure that it has sampled itself.
	ownSamples = -iota - 1
	// longRuns: a sample is many seconds of work, which needs no warming up.
	longRuns
)

const fewestRounds = 3

type entrant struct {
	name string
	once func() time.Duration
	// target is how many times podinit's time this one's must be, if there is one.
	target float64
}

func main() {
	rounds := flag.Int("rounds", 21, "samples of each figure")
	only := flag.String("only", "", "run the contests whose names match this `pattern`")
	peers := flag.Bool("peers", true, "measure the peers too")
	other := flag.String("beside", "", "time the podinit at this `path` too, in turns, as for a change's effect")
	out := flag.String(
		"out",
		"",
		"write the figures to `NAME`.json and a chart to NAME.svg (default "+published+", for a whole run)",
	)
	flag.Parse()
	log.SetFlags(0)
	if flag.NFlag() == 0 {
		*out = published
	}
	wanted := regexp.MustCompile(*only)
	lab := newLab()

	report := newReport()
	for _, c := range contests(lab) {
		if !*peers {
			c.entrants = c.entrants[:1]
		}
		if *other != "" {
			c.entrants = slices.Insert(c.entrants, 1, lab.withOther(*other, c.entrants[0]))
		}
		if wanted.MatchString(c.name) {
			report.Figures = append(report.Figures, c.hold(*rounds)...)
			lab.removeDetached()
		}
	}
	single, group := report.find(restartOne, "podinit"), report.find(restartGroup, "podinit")
	if single != nil && group != nil {
		ratio := group.MedianMS / single.MedianMS
		lab.remarkf("%s: %.1f times a single restart; target at most 20, %s", restartGroup, ratio, verdict(ratio <= 20))
	}
	if peak := megabytes(lab.importPeakKB); peak > 0 {
		lab.remarkf("image import: peak RSS %.1f MB; target at most 64, %s", peak, verdict(peak <= 64))
	}
	lab.remarkOnFloors(report)
	lab.remarkOnDailyUse(report)
	lab.remarkOnCore(report)
	if wanted.MatchString("idle") {
		lab.remarkOnIdle()
	}
	report.Remarks = lab.remarks
	report.print()
	if *out != "" {
		report.save(*out)
	}
}

const published = "docs/internals/performance"

// aims are beyond the targets: how many times podinit's time crun's should be.
var aims = map[string]float64{
	"start 1 app":   3,
	"start 10 apps": 6,
	restartOne:      20,
	"exec probe":    15,
	jobWork:         2.3,
	ociWork:         2,
}

func contests(lab *lab) []contest {
	crun := lab.runtime(peer("crun"), true)
	bare := lab.runtime(peer("crun"), false)
	runc := lab.runtime(peer("runc"), true)
	against := func(ours func() time.Duration, target float64, theirs func(*ociRuntime) time.Duration) []entrant {
		return []entrant{
			{"podinit", ours, 0},
			{"crun", func() time.Duration { return theirs(crun) }, target},
			{"crun, no seccomp", func() time.Duration { return theirs(bare) }, 0},
			{"runc", func() time.Duration { return theirs(runc) }, 0},
		}
	}
	start := func(apps int, target float64) []entrant {
		return append(
			against(
				func() time.Duration { return lab.start(apps) },
				target,
				func(r *ociRuntime) time.Duration { return r.start(apps) },
			),
			entrant{"podman kube play", func() time.Duration { return lab.kubePlay(apps) }, 0},
			entrant{floorName, func() time.Duration { return lab.floorStart(apps) }, 0},
		)
	}
	pods := []contest{
		{"start 1 app", start(1, 2), 1},
		{"start 10 apps", start(10, 4), 2},
		{restartOne, append(against(lab.restart, 10, (*ociRuntime).restart), entrant{floorName, lab.floorRestart, 0}), 1},
		{"exec probe", append(against(lab.probe, 10, (*ociRuntime).probe), entrant{floorName, lab.floorProbe, 0}), 1},
		{execWork, against(lab.exec, 2, (*ociRuntime).exec), 1},
		{restartGroup, []entrant{{"podinit", lab.restartGroup, 0}}, 1},
		{"Kubernetes Pod of 3", []entrant{
			{"podinit", func() time.Duration { return lab.startKubernetes(3) }, 0},
			{"podman kube play", func() time.Duration { return lab.kubePlay(3) }, 10},
		}, 2},
		{"import 200 MB", []entrant{{"podinit", lab.importImage, 0}, {"podman load", lab.podmanLoad, 1}}, 6},
	}
	return slices.Concat(
		bootContests(lab),
		pods,
		dailyContests(lab),
		portContests(lab),
		networkContests(lab),
		applicationContests(lab),
		entrypointContests(lab),
		runtimeContests(lab),
		shimContests(lab),
		workloadContests(lab),
		knativeContests(lab),
		scaleContests(lab),
	)
}

const restartOne, restartGroup = "restart", "one_for_all of 10"

// quietGap lets the kernel finish tearing down one sample before the next.
const quietGap = 100 * time.Millisecond

// A peer sits out rounds to keep within peerBudget, but gives at least fewestSamples.
const peerBudget, fewestSamples = 10 * time.Second, 5

// schedule gives the first and last round. Round 0 only warms the caches.
func (c contest) schedule(wanted int) (first, last int) {
	switch c.rounds {
	case ownSamples:
		return 1, 1
	case longRuns:
		return 1, fewestRounds
	default:
		return 0, max(wanted/c.rounds, fewestRounds)
	}
}

// hold takes turns, so that a change in the machine's load hits all alike.
func (c contest) hold(wanted int) (figures []figure) {
	first, rounds := c.schedule(wanted)
	began := time.Now()
	samples, spent := make([][]time.Duration, len(c.entrants)), make([]time.Duration, len(c.entrants))
	for round := first; round <= rounds; round++ {
		for i, e := range c.entrants {
			share := float64(round) / float64(rounds)
			if i > 0 && spent[i].Seconds() > share*peerBudget.Seconds() &&
				float64(len(samples[i])) >= share*fewestSamples {
				continue
			}
			time.Sleep(quietGap)
			turn := time.Now()
			if took := e.once(); round > 0 {
				samples[i], spent[i] = append(samples[i], took), spent[i]+time.Since(turn)
			}
		}
	}
	log.Printf("%s: %d rounds in %.0f s", c.name, rounds, time.Since(began).Seconds())
	for i, e := range c.entrants {
		f := figure{
			Work: c.name, By: e.name, Samples: len(samples[i]), Target: e.target,
			MedianMS: milliseconds(median(samples[i])), FastestMS: milliseconds(slices.Min(samples[i])),
			Ratio: float64(median(samples[i])) / float64(median(samples[0])),
		}
		if e.name == "crun" {
			f.Aim = aims[c.name]
		}
		figures = append(figures, f)
	}
	return figures
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
func megabytes(kB int64) float64           { return float64(kB) * 1024 / 1e6 }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func must(errs ...error) {
	for _, err := range errs {
		if err != nil {
			log.Fatal(err)
		}
	}
}
