//go:build conformance

package conformance

import (
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"podinit/internal/podtest/node"
)

// killsOnce is a liveness probe of the kubelet's, which fails when the test leaves the mark "ill".
var killsOnce = "livenessProbe: " + execProbe(`[sh, -c, '! rm /marks/ill']`)

var stopRows = map[string]func(row){
	"kill-is-a-stop-by-hand": func(r row) {
		p := r.pod("Never", "{exitPolicy: onAny, groups: [{name: all, strategy: one_for_all, members: [app, other]}]}",
			container("app", untilStop, killsOnce), container("other", untilStop))
		p.awaitLines("other", "up", 1)
		mark(r.T, "ill")
		p.terminated("app")
		p.exec("other", "true")
		if logs := p.Logs("app") + p.Logs("other"); countLines(logs, "up") != 2 {
			r.Errorf("nothing should have reacted:\n%s", logs)
		}
	},
	"a-new-task-is-a-restart": func(r row) {
		p := r.pod("Always", "groups: [{name: all, strategy: one_for_all, members: [app, other]}]",
			container("app", untilStop, killsOnce), container("other", untilStop))
		p.awaitLines("other", "up", 1)
		mark(r.T, "ill")
		p.restarted("app")
		p.awaitLines("other", "up", 2)
		if status := p.running("other"); status.RestartCount != 0 {
			r.Errorf("other should have been restarted in place: %s", &status)
		}
	},
	"deletion-is-in-reverse": func(r row) {
		stops := func(name, delay string) string {
			return container(name, `trap "sleep `+delay+`; echo `+name+` >>/marks/stops; exit" TERM; echo up; `+
				`while :; do sleep 1 & wait; done`)
		}
		// The kubelet signals both at about the same time, so a hook keeps db's signal from coming first.
		db := strings.Replace(stops("db", "0"), "}], }", "}], lifecycle: {preStop: {sleep: {seconds: 2}}}}", 1)
		p := r.pod("Never", "apps: [{name: web, after: [db]}]", db, stops("web", "6"))
		p.awaitLines("web", "up", 1)
		p.awaitLines("db", "up", 1)
		p.Remove()
		var order []byte
		node.Await(r.T, "both stops", func() bool {
			order, _ = os.ReadFile(marksOf(r.T) + "/stops")
			return len(order) == len("web\ndb\n")
		})
		if string(order) != "web\ndb\n" {
			r.Errorf("they stopped in the order %q", order)
		}
	},
}

const (
	endsOnFailure = "{exitPolicy: onAnyFailure, apps: [{name: app}, {name: other}]}"
	// awaitOther keeps a container from ending the Pod before the one named other runs.
	awaitOther = "until [ -e /marks/other ]; do sleep .1; done; "
	other      = `trap "exit 0" TERM; touch /marks/other; echo up; while :; do sleep 1 & wait; done`
)

func testKubeletStartsOver(restartPolicy string) func(row) {
	return func(r row) {
		p := r.pod(restartPolicy, endsOnFailure, container("app", awaitOther+untilCrash), container("other", other))
		p.crash("app", 1)
		for _, name := range []string{"app", "other"} {
			expect(r.T, p.restarted(name).LastTerminationState.Terminated.Message, "failed (exit 3)")
			p.awaitLines(name, "up", 2)
		}
		p.Await("the phase Running", func(s corev1.PodStatus) bool { return s.Phase == corev1.PodRunning })
	}
}

var endRows = map[string]func(row){
	"never-fails": func(r row) {
		p := r.pod("Never", "{exitPolicy: onAnyFailure, apps: [{name: app}]}",
			container("app", awaitOther+"echo farewell >/dev/termination-log; exit 3"), container("other", other))
		for _, status := range p.endsAs(corev1.PodFailed).ContainerStatuses {
			expect(r.T, status.State.Terminated.Message, "failed (exit 3)", "exitPolicy is onAnyFailure", "farewell")
		}
		sandbox := "io.kubernetes.pod.name\"==" + p.name
		node.Await(r.T, "the kubelet to stop the sandbox", func() bool {
			ids := strings.Fields(node.Ctr(r.T, "containers", "ls", "-q", `labels."`+sandbox).Exits(0).Stdout)
			tasks := node.Ctr(r.T, "task", "ls", "-q").Stdout
			left := 0
			for _, id := range ids {
				left += strings.Count(tasks, id)
			}
			return len(ids) > 0 && left == 0
		})
	},
	"never-refuses-late-containers": func(r row) {
		// The kubelet waits for this hook before it goes on to the next container.
		p := r.pod("Never", endsOnFailure,
			container("app", "exit 3", "lifecycle: {postStart: {sleep: {seconds: 5}}}"), container("other", other))
		ended := statusOf(p.endsAs(corev1.PodFailed), "other").State.Terminated
		expect(r.T, ended.Reason+" "+ended.Message, "StartError", "failed (exit 3)")
	},
	"never-with-a-missing-image": func(r row) {
		missing := strings.Replace(container("other", other, "imagePullPolicy: Never"), "IMAGE", "localhost/missing:1", 1)
		p := r.pod("Never", endsOnFailure, container("app", "exit 3"), missing)
		p.Await("Pending, with app ended", func(s corev1.PodStatus) bool {
			return s.Phase == corev1.PodPending && statusOf(s, "app").State.Terminated != nil
		})
	},
	"never-succeeds": func(r row) {
		p := r.pod("Never", "apps: [{name: app, onExit: stopPod}, {name: other}]",
			container("app", awaitOther), container("other", strings.Replace(other, "exit 0", "exit 143", 1)))
		ended := statusOf(p.endsAs(corev1.PodSucceeded), "other").State.Terminated
		expect(r.T, ended.Message, "succeeded", "own exit code was 143")
	},
	"init-and-sidecar": func(r row) {
		p := r.pod("Never", "apps: [{name: setup, role: init, onFailure: restart}, {name: side, role: sidecar}, {name: app}]",
			container("app", "test -e /marks/set-up"), "\n  initContainers:",
			container("setup", "[ -e /marks/set-up ] || { touch /marks/set-up; exit 1; }"),
			container("side", untilStop, "restartPolicy: Always"))
		for _, status := range p.endsAs(corev1.PodSucceeded).InitContainerStatuses {
			if status.Name == "setup" && status.RestartCount != 0 {
				r.Errorf("it should have been restarted in place: %s", &status)
			}
		}
	},
	"always-starts-over":     testKubeletStartsOver("Always"),
	"on-failure-starts-over": testKubeletStartsOver("OnFailure"),
	"always-held-on-failure": testHeldOnFailure("Always"),
	"on-failure-held":        testHeldOnFailure("OnFailure"),
	"always-new-sandbox": func(r row) {
		p := r.pod("Always", "apps: [{name: app, onFailure: restart, maxRestarts: 1}]", container("app", untilCrash))
		p.crash("app", 1)
		p.awaitLines("app", "up", 2)
		first := p.sandbox().ID
		node.Ctr(r.T, "task", "kill", "--signal=KILL", first).Exits(0)
		p.restarted("app")
		// The first sandbox's budget was spent.
		p.crash("app", 3)
		p.awaitLines("app", "up", 4)
		if status := p.running("app"); status.RestartCount != 1 || p.sandbox().ID == first {
			r.Errorf("want a restart in place, in a new sandbox: %s", &status)
		}
	},
}

func testHeldOnFailure(restartPolicy string) func(row) {
	return func(r row) {
		p := r.pod(restartPolicy, "{holdOnFailure: true, apps: [{name: app}]}", container("app", "echo up; exit 3"))
		p.Await("CrashLoopBackOff, with the shim's text", func(s corev1.PodStatus) bool {
			app := statusOf(s, "app")
			last, waiting := app.LastTerminationState.Terminated, app.State.Waiting
			return s.Phase == corev1.PodRunning && waiting != nil && waiting.Reason == "CrashLoopBackOff" &&
				last != nil && last.Reason == "StartError" && strings.Contains(last.Message, "failed (exit 3)")
		})
	}
}
