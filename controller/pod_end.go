package controller

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"podinit/internal/api"
	podrecord "podinit/internal/record"
	"podinit/internal/report"
	"podinit/stage0/pods"
)

// The reasons of a pod that gave no result of its own.
const (
	reasonSetup = "SetupFailed"
	reasonLost  = pods.ReasonLost
)

// conclude reads how a pod ended, and tells the loop.
func (c *controller) conclude(p *pod, result string, launchErr error) {
	var end *api.Pod
	p.concluded.Store(true)
	handle := p.handle()
	text, err := os.ReadFile(result)
	if err != nil && !isEarlierRecord(handle, p) {
		text, _ = os.ReadFile(handle.File(api.StatusFile))
	}
	if json.Unmarshal(text, &end) != nil || end == nil || end.Status.ExitCode == nil {
		end = nil
	} else if *end.Status.ExitCode != 0 {
		addLastWords(end, handle)
	}
	bytes, _ := pods.RecordSize(handle)
	c.post(func() {
		switch {
		case p.hasEnded:
			return
		case end != nil:
		case p.Begun:
			end, _ = pods.Lost(p.Name, p.Created)
		case launchErr != nil:
			end, _ = podrecord.Failure(p.Name, reasonSetup, launchErr, p.Created)
			c.reporter.say(report.Warning, "pod "+p.Name+" could not be set up: "+oneLine(launchErr.Error()))
		}
		c.ended(p, end, bytes)
	})
}

// isEarlierRecord reports whether the result in the pod's directory is that of an earlier pod of its name.
func isEarlierRecord(handle *pods.Pod, p *pod) bool {
	info, err := os.Stat(handle.File(api.StatusFile))
	return p.reusesName && err == nil && info.ModTime().Before(p.Created)
}

// addLastWords gives each exit that has no message the last line of its run's output.
func addLastWords(end *api.Pod, handle *pods.Pod) {
	for _, app := range end.Status.Apps("") {
		silent := func(exit *api.Terminated) bool { return exit != nil && exit.ExitCode != 0 && exit.Message == "" }
		runs := map[int]*api.Terminated{}
		if previous := app.LastState.Terminated; silent(previous) && app.State.Waiting != nil {
			runs[app.Run] = previous
		} else if silent(previous) {
			runs[app.Run-1] = previous
		}
		if silent(app.State.Terminated) {
			runs[app.Run] = app.State.Terminated
		}
		if len(runs) == 0 {
			continue
		}
		var lines api.LastLogLines
		_ = handle.Read([]string{api.LogFile(app.Name)}, false, func(_ int, text []byte) { lines.Add(text) },
			func() error { return nil })
		for run, exit := range runs {
			exit.Message = lines.OfRun(run)
		}
	}
}

// ended takes a pod off the live ones, has the kind count it, and keeps its record. end is nil if it never
// began.
func (c *controller) ended(p *pod, end *api.Pod, bytes int64) {
	p.hasEnded, c.live = true, slices.DeleteFunc(c.live, func(other *pod) bool { return other == p })
	c.kind.ended(p, end, time.Now())
	c.leaveNetwork(p)
	if p.cachedDialer != nil {
		p.cachedDialer.Close()
	}
	c.pending = append(c.pending, func() { _ = os.Remove(c.path(resultsDir, p.Name)) })
	if end == nil || end.Status.Reason == reasonSetup {
		c.discard(p.Name)
	} else {
		c.keepRecord(p, *end.Status.ExitCode != 0, bytes)
	}
	if end != nil {
		e := event{Type: "exited", Pod: p.Name, ExitCode: end.Status.ExitCode, Reason: end.Status.Reason}
		if *e.ExitCode != 0 && !p.Dismissed {
			e.Message = failureText(end)
		}
		c.reporter.event(e)
	}
}

// failedApp is the app that best explains a failed pod, or nil.
func failedApp(end *api.Pod) (found *api.App) {
	apps := end.Status.Apps("")
	for i, app := range apps {
		exit := app.LastExit()
		if exit != nil && exit.ExitCode != 0 && app.Role != "sidecar" &&
			(found == nil || found.LastExit().ExitCode != *end.Status.ExitCode) {
			found = &apps[i]
		}
	}
	return found
}

// failureText says in one line why a pod failed.
func failureText(end *api.Pod) string {
	app := failedApp(end)
	if app == nil {
		return oneLine(end.Status.Message)
	}
	exit := app.LastExit()
	text := fmt.Sprintf("%s exit %d", app.Name, exit.ExitCode)
	if reason := end.Status.Reason; reason == "Stopped" || reason == "DeadlineExceeded" {
		text += " (" + reason + ")"
	} else if exit.Reason != "Error" {
		text += " (" + exit.Reason + ")"
	}
	if app.RestartCount > 0 {
		text += fmt.Sprintf(", %d runs", app.RestartCount+1)
	}
	return strings.TrimSuffix(text+": "+oneLine(exit.Message), ": ")
}
