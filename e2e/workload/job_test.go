package workload

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(text), "\n"))), ",")
}

func TestAnIndexedJobRunsEachIndexOnce(t *testing.T) {
	s := newSubject(t, job("completions: 4; parallelism: 2; completionMode: Indexed",
		template(`echo $JOB_COMPLETION_INDEX ${HOSTNAME##*-}`, never, "")), "--log-format", "raw")
	s.Start().Ends(0)
	s.Equal(sortedLines(s.Stdout()), "0 0,1 1,2 2,3 3")
	s.Equal(s.result(), "Complete CompletionsReached: 4 succeeded [0-3], 0 failed")
}

// The controller and PID 1 each widen their own.
func TestAppsGetTheCallersTimerSlack(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"fast", "libcontainer"} {
		for _, slack := range []string{"12345", "2000000"} {
			t.Run(engine+" "+slack, func(t *testing.T) {
				// To write 0 goes back to what the process had at its fork.
				const script = "f=/proc/self/timerslack_ns; read a <$f; echo 0 >$f; read b <$f; echo $a $b"
				s := newSubject(t, job("completions: 2", template(script, never, "")), "--log-format", "raw",
					"--engine", engine)
				s.Wrap("echo " + slack + ` >/proc/self/timerslack_ns; exec "$@"`)
				s.Start().Ends(0)
				s.Equal(s.Stdout(), strings.Repeat(slack+" "+slack+"\n", 2))
			})
		}
	}
}

func TestExampleJob(t *testing.T) {
	s := newSubject(t, "", "--image", "*=./fs")
	s.Cmd.Args[2] = podtest.Project(t, "examples/job.yaml")
	s.Start().Ends(65)
	s.Equal(s.Read("termination-log"),
		"job "+s.Name+" failed (exit 65): Job has failed indexes (FailedIndexes); 5 of 6 succeeded, 1 failed\n"+
			"  failed indexes: 4\n  index 4: work exit 65: bad checksum\n")
	s.Contains(s.Stderr(), s.Read("termination-log"))
	s.Contains(s.Stdout(), " | shard 5 done\n")
	s.Equal(s.result(), "Failed FailedIndexes: 5 succeeded [0-3,5], 1 failed")
}

// These are the rows of the table in docs/guides/workloads.md.
func TestAttempts(t *testing.T) {
	t.Parallel()
	const budget = "restartPolicy: OnFailure, maxRestarts: 2,"
	for name, row := range map[string]struct {
		spec, pod, result, report string
		attempts                  int
	}{
		"Never":       {"backoffLimit: 2", never, "BackoffLimitExceeded: 0 succeeded [], 3 failed", "3 pods, the last", 3},
		"maxRestarts": {"backoffLimit: 1", budget, "BackoffLimitExceeded: 0 succeeded [], 2 failed", "main exit 3, 3 runs: no luck", 6},
		"per index": {"completions: 2; parallelism: 2; completionMode: Indexed; backoffLimitPerIndex: 1", budget,
			"FailedIndexes: 0 succeeded [], 4 failed", "indexes 0,1: main exit 3, 3 runs: no luck", 12},
		"failure policy": {"podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [3]}}]}", budget,
			"PodFailurePolicy: 0 succeeded [], 1 failed", "failed with exit code 3 matching FailJob rule at index 0",
			3},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t, job(row.spec, template("echo >> /v/runs; echo no luck; exit 3", row.pod, "")),
				"--max-backoff", "10ms")
			s.Start().Ends(3)
			s.Equal(fmt.Sprint(s.result(), "; ", s.lines("v/runs")),
				fmt.Sprint("Failed ", row.result, "; ", row.attempts))
			s.Contains(s.Read("termination-log"), row.report)
		})
	}
}

func TestRestartsInPlaceCountWithoutMaxRestarts(t *testing.T) {
	s := newSubject(t, job("backoffLimit: 2", template("echo no luck; exit 3", "restartPolicy: OnFailure,", "")),
		"--max-backoff", "200ms")
	s.Start().Ends(3)
	s.Equal(s.result(), "Failed BackoffLimitExceeded: 0 succeeded [], 1 failed")
	s.Contains(s.Read("termination-log"), "main exit 3, restarted", "no luck")
}

func TestAJobThatDoesNotCompleteNeverGivesZero(t *testing.T) {
	t.Parallel()
	t.Run("deadline", func(t *testing.T) {
		s := newSubject(t, job("activeDeadlineSeconds: 1",
			template(idler, never+"terminationGracePeriodSeconds: 0,", "")))
		s.Start().Ends(124)
		s.Equal(s.result(), "Failed DeadlineExceeded: 0 succeeded [], 1 failed")
	})
	t.Run("Ctrl-C", func(t *testing.T) {
		s := newSubject(t, job("completions: 1", template(`trap 'exit 0' TERM; touch /v/up; IDLE`, never, "")))
		s.Start().AwaitFile("v/up")
		s.Signal(syscall.SIGINT)
		s.Ends(130).Contains(s.Stderr(), "stopped (exit 130): asked by SIGINT; 0 of 1 succeeded, 0 failed")
	})
	t.Run("flags", func(t *testing.T) {
		s := newSubject(t, job("completions: 1", template("true", never, "")), "-i", "-t")
		s.Start().Ends(125).Contains(s.Stderr(), "--interactive: cannot be used with a Job", "--tty: cannot")
	})
}

func TestAStalledReaderLosesNothingAndCannotHoldUpAStop(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, lines int) (subject, *os.File) {
		s := newSubject(t, job("completions: 2; parallelism: 2",
			template(fmt.Sprintf("echo >> /v/up; seq %d; echo >> /v/done", lines), never, "")), "--grace", "0")
		out, in, err := os.Pipe()
		s.Must(err)
		t.Cleanup(func() { _ = out.Close() })
		s.Cmd.Stdout = in
		s.Start().Must(in.Close())
		return s, out
	}
	t.Run("read late", func(t *testing.T) {
		s, out := start(t, 50000)
		s.Await("both pods", func() bool { return s.lines("v/up") == 2 })
		s.Equal(fmt.Sprint(s.job().Succeeded), "0")
		text, err := io.ReadAll(out)
		s.Must(err)
		s.Ends(0)
		whole := regexp.MustCompile(`(?m)^`+s.Name+`-\w{5} \| \d+$`).FindAllIndex(text, -1)
		s.Equal(fmt.Sprint(len(whole), bytes.Count(text, []byte("\n"))), "100000 100000")
	})
	t.Run("never read", func(t *testing.T) {
		// With its prefixes, each pod's output is 45 KB. That fits its own pipe of 64 KiB, and both overfill stdout.
		s, _ := start(t, 2000)
		s.Await("both pods to end", func() bool { return s.lines("v/done") == 2 && len(s.inits()) == 0 })
		s.Signal(syscall.SIGTERM)
		s.Wait()
	})
}

// makeImmutable keeps even root from replacing a file, until undo is called or the test ends.
func makeImmutable(t *testing.T, name string) (undo func()) {
	const immutable = 0x10 // FS_IMMUTABLE_FL
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags|immutable))
	}
	if err != nil {
		podtest.Missing(t, "a file system with immutable files: "+err.Error())
	}
	undo = func() { _ = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags)) }
	t.Cleanup(undo)
	return undo
}

func TestNoPodStartsThatCannotBePutOnRecord(t *testing.T) {
	s := newSubject(t, "")
	s.apply(0, job("suspend: true", template("echo >> /v/runs", never, "")))
	allowWrites := makeImmutable(t, s.Path("state/workloads/"+s.Name+"/progress.json"))
	s.apply(0, job("suspend: false", template("echo >> /v/runs", never, "")))
	s.Contains(s.Do(0, "events", s.Name), "no pod starts until that works")
	s.KillController()
	s.Equal(fmt.Sprint(s.lines("v/runs"), s.inits()), "0 map[]")
	s.Do(0, "status", s.Name)
	allowWrites()
	s.Do(0, "wait", s.Name)
	s.Equal(fmt.Sprint(s.lines("v/runs")), "1")
}

func TestAPodThatIsLostOrStoppedIsADisruption(t *testing.T) {
	s := newSubject(t, "")
	s.apply(
		0,
		job(
			"backoffLimit: 0; podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}",
			template(`trap 'exit 9' TERM; echo >> /v/runs; until [ -e /v/go ]; do sleep 0.05; done`, never, ""),
		),
		"--max-backoff",
		"0",
	)
	s.Await("a pod", func() bool { return s.lines("v/runs") == 1 })
	s.Do(0, "stop", slices.Collect(maps.Keys(s.inits()))[0])
	s.Await("a second", func() bool {
		return s.lines("v/runs") == 2 && len(s.inits()) == 1 && s.job().Ready != nil && *s.job().Ready == 1
	})
	s.Must(syscall.Kill(slices.Collect(maps.Values(s.inits()))[0], syscall.SIGKILL))
	s.Write("v/go", "")
	s.Do(0, "wait", s.Name)
	s.Equal(fmt.Sprint(tally(s.job()), s.lines("v/runs")), "Complete CompletionsReached: 1 succeeded [], 0 failed3")
}

// Every third index fails once. The controller dies at whatever it is doing, and gc
// then takes the records of the pods that have not been counted yet.
func TestNoCountIsLostWheneverTheControllerIsKilled(t *testing.T) {
	s := newSubject(t, "")
	const indexes = 45
	s.apply(0, job(
		fmt.Sprintf("completions: %d; parallelism: 3; completionMode: Indexed; backoffLimitPerIndex: 1",
			indexes),
		template(
			`i=$JOB_COMPLETION_INDEX; echo $i >> /v/runs; until [ $i != 44 -o -e /v/go ]; do sleep 0.05; done; [ $((i % 3)) != 0 ] || ! mkdir /v/$i`,
			never,
			"",
		),
	), "--max-backoff", "0")
	kills := 0
	// The last index holds the Job open, or gc would take that too.
	for {
		s.KillController()
		kills++
		if kills%2 == 0 {
			_ = s.Command("gc").Run()
		}
		if s.lines("v/runs") >= indexes {
			break
		}
		s.Do(0, "status", s.Name)
	}
	s.Write("v/go", "")
	s.Do(0, "wait", s.Name)
	s.Equal(fmt.Sprint(tally(s.job()), "; ", s.lines("v/runs"), " runs"),
		"Complete CompletionsReached: 45 succeeded [0-44], 15 failed; 60 runs")
	t.Logf("%d kills", kills)
	if kills == 0 {
		t.Error("the controller was never killed")
	}
}

func TestADetachedJobIsFollowedChangedAndBounded(t *testing.T) {
	manifest := func(spec string) string {
		return job("completionMode: Indexed; backoffLimitPerIndex: 0; "+spec,
			template(`echo run $JOB_COMPLETION_INDEX; [ $JOB_COMPLETION_INDEX != 0 ]`, never, ""))
	}
	s := newSubject(t, manifest("completions: 6; suspend: true"), "-d", "--config", "config.yaml")
	s.Write("config.yaml", "records: {maxEndedPods: 3}")
	s.Must(s.Keep().Cmd.Run())
	s.Contains(s.Do(0, "ps"), "Suspended")
	s.Contains(s.apply(125, manifest("completions: 7")), "pod.yaml:6:16: spec.completions: cannot change")
	s.Contains(s.apply(125, manifest("completions: 6"), "-e", "A=b"), "spec.template: cannot change")
	s.Contains(s.Do(125, "scale", s.Name, "2"), "has no replicas")
	var followed strings.Builder
	follow := s.Command("logs", "-f", s.Name)
	follow.Stdout = &followed
	s.Must(follow.Start())
	s.apply(0, manifest("completions: 6"))
	s.Do(1, "wait", s.Name)
	s.Must(follow.Wait())
	s.Contains(followed.String(), "/main | run 0\n", "/main | run 5\n")
	s.Equal(s.result(), "Failed FailedIndexes: 5 succeeded [1-5], 1 failed")
	kept, err := os.ReadDir(s.Path("state/pods"))
	s.Must(err)
	s.Equal(fmt.Sprint(len(kept)), "3")
	s.Contains(s.Do(0, "logs", s.Name), "run 0\n")
	s.Contains(s.Do(0, "why"), "index 0: main exit 1: run 0")
	s.Contains(s.apply(0, manifest("completions: 6")), "unchanged: it has ended")
	s.Equal(s.Do(0, "gc"), s.Name+"\n")
}
