package workload

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
)

const (
	eachSecond = `schedule: "@every 1s"; `
	yearly     = `schedule: "0 0 1 1 *"; timeZone: Etc/UTC; suspend: true`
	// untilGo notes its pod's name, and runs until the test makes v/go.
	untilGo = `echo $HOSTNAME >>/v/started; trap 'exit 1' TERM; until [ -e /v/go ]; do sleep 0.05; done`
)

func cronJob(spec, jobSpec, script string) string {
	inner := strings.ReplaceAll(jobSpec+"\n  "+template(script, never, ""), "\n", "\n    ")
	return fmt.Sprintf("apiVersion: batch/v1\nkind: CronJob\nspec:\n  %s\n  jobTemplate:\n    spec:\n      %s",
		strings.ReplaceAll(spec, "; ", "\n  "), inner)
}

func (s subject) cronJob() batchv1.CronJobStatus {
	return strictly[batchv1.CronJob](s, s.Do(0, "status", s.Name, "-o", "json")).Status
}

func (s subject) awaitWhy(part string) {
	s.Await("why to say "+part, func() bool { return strings.Contains(s.Do(0, "why", s.Name), part) })
}

func (s subject) awaitStarts(count int) {
	s.Await(fmt.Sprint(count, " pods to start"), func() bool { return s.lines("v/started") >= count })
}

func TestCronJobRunsAndKeepsItsHistory(t *testing.T) {
	const script = "echo $HOSTNAME >>/v/started; echo hello from $HOSTNAME"
	text := cronJob(eachSecond+"successfulJobsHistoryLimit: 2", "", script)
	s := newSubject(t, text)
	s.Contains(s.apply(0, text, "--wait"), "is scheduled", "the next run is at")
	s.awaitStarts(3)
	s.apply(0, strings.Replace(text, "successfulJobs", "suspend: true\n  successfulJobs", 1))
	s.awaitWhy("is suspended: 0 active")
	if status := s.cronJob(); status.LastScheduleTime == nil || status.LastSuccessfulTime == nil {
		t.Errorf("the status is %+v", status)
	}
	started := strings.Fields(s.Read("v/started"))
	logs, why := s.Do(0, "logs", "cronjob/"+s.Name), s.Do(0, "why", s.Name)
	s.Contains(logs, "hello from "+started[len(started)-1])
	if strings.Count(logs, "hello") != 2 || strings.Count(why, "is complete") != 2 {
		t.Errorf("the history is not of 2 Jobs:\n%s%s", logs, why)
	}
	s.Contains(s.Do(0, "events", s.Name), "started job "+s.Name, "is complete: 1 of 1 succeeded")
	s.Do(0, "stop", "cj/"+s.Name)
	s.Do(0, "wait", s.Name)
}

func TestCronJobOutlivesAFailedJob(t *testing.T) {
	text := cronJob(yearly, "backoffLimit: 1", "echo $HOSTNAME >>/v/started; echo bad disk; exit 7")
	s := newSubject(t, text)
	s.apply(0, text, "--max-backoff", "0.05")
	s.says(0, "started job "+s.Name+"-manual-", "start", "cronjob/"+s.Name)
	s.awaitWhy("failed (exit 7): Job has reached")
	s.Contains(s.Do(0, "why", s.Name), "BackoffLimitExceeded", "2 pods, the last", "main exit 7: bad disk")
	s.Do(0, "start", s.Name)
	s.awaitStarts(4)
	if status := s.cronJob(); status.LastScheduleTime != nil || status.LastSuccessfulTime != nil {
		t.Errorf("the status is %+v", status)
	}
}

func TestForbidHoldsARunUntilTheJobHasFinished(t *testing.T) {
	text := cronJob(eachSecond+"concurrencyPolicy: Forbid", "", untilGo)
	s := newSubject(t, text)
	s.apply(0, text)
	s.awaitStarts(1)
	s.awaitWhy("waits until an active Job has finished")
	s.says(125, "`concurrencyPolicy: Forbid` allows", "start", s.Name)
	s.KillController()
	if active := s.cronJob().Active; len(active) != 1 || s.lines("v/started") != 1 {
		t.Fatalf("%v are active, and these started: %s", active, s.Read("v/started"))
	}
	s.Write("v/go", "")
	s.awaitStarts(2)
}

func TestReplaceEndsTheWriterFirst(t *testing.T) {
	text := cronJob(eachSecond+"concurrencyPolicy: Replace", "",
		`trap 'sleep 0.2; rm -f /v/lock; exit 0' TERM; [ -e /v/lock ] && touch /v/overlap; touch /v/lock; `+
			`echo $HOSTNAME >>/v/started; IDLE`)
	s := newSubject(t, text)
	s.apply(0, text)
	s.awaitStarts(3)
	if active := s.cronJob().Active; len(active) != 1 || s.Exists("v/overlap") {
		t.Errorf("%v are active, and two writers ran at once: %v", active, s.Exists("v/overlap"))
	}
	s.Contains(s.Do(0, "events", s.Name), "replaces job")
}

func TestARunningJobKeepsItsTemplate(t *testing.T) {
	text := cronJob(yearly, "completions: 2", "echo old >>/v/log; "+untilGo)
	s := newSubject(t, text)
	s.apply(0, text)
	s.Do(0, "start", s.Name)
	s.awaitStarts(1)
	s.Contains(s.apply(0, cronJob(yearly, "", "echo new >>/v/log; "+untilGo)), "configured: revision 2")
	s.Do(0, "start", s.Name)
	s.awaitStarts(2)
	s.KillController()
	s.Write("v/go", "")
	s.awaitWhy("0 active")
	s.Equal(s.Read("v/log"), "old\nnew\nold\n")
	s.Contains(s.Do(0, "why", s.Name), "2 of 2 succeeded", "1 of 1 succeeded")
}

func TestOnlyTheLatestMissedRunIsMadeUp(t *testing.T) {
	text := cronJob(eachSecond+"timeZone: Etc/UTC", "", "true")
	s := newSubject(t, text)
	s.apply(0, text)
	s.KillNamespaces()
	time.Sleep(3 * time.Second)
	revived := time.Now().Truncate(time.Second)
	s.Do(0, "resume")
	_, events, _ := strings.Cut(s.Do(0, "events", s.Name), "resumed")
	first := regexp.MustCompile(`started job \S+ for the run of (.*) UTC`).FindStringSubmatch(events)
	if first == nil {
		t.Fatalf("no run was made up:\n%s", events)
	}
	if at, err := time.Parse(time.DateTime, first[1]); err != nil || at.Before(revived) {
		t.Errorf("a controller that began after %v made up the run of %s", revived, first[1])
	}
}

func TestARunPastItsDeadlineIsMissed(t *testing.T) {
	text := cronJob(`schedule: "@every 5s"; startingDeadlineSeconds: 0; suspend: true`, "", untilGo)
	s := newSubject(t, text)
	s.apply(0, text)
	time.Sleep(6100 * time.Millisecond)
	s.apply(0, strings.Replace(text, "suspend: true", "suspend: false", 1))
	s.Contains(s.Do(0, "why", s.Name), "0 active", "was missed: it is past startingDeadlineSeconds")
}
