//go:build conformance

package conformance

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"podinit/internal/podtest/node"
)

// held starts a Pod whose container web is listed before db, which it waits for.
func (r row) held(script string, fields ...string) kubeletPod {
	return r.pod("Never", afterDB, container("web", script, fields...), container("db", database))
}

var orderRows = map[string]func(row){
	"guide": func(r row) {
		manifest := strings.Replace(node.Snippet(r.T, "shop.yaml"), "  runtimeClassName: podinit\n", "", 1)
		p := kubeletPod{node.StaticPod(r.T, "shop", manifest), r, "shop-testnode"}
		for _, status := range p.endsAs(corev1.PodFailed).ContainerStatuses {
			expect(r.T, status.State.Terminated.Message, "failed (exit 3)", "group all gave up", "4 runs:", "no queue")
		}
		p.awaitLines("worker", "connected", 4)
	},
	"bad-annotation": func(r row) {
		r.pod("Never", "apps:\n- name: app\n  maxRestart: 3", container("app", untilStop))
		// Without an API server, the kubelet's events are only in its log.
		node.Await(r.T, "the message", func() bool {
			return strings.Contains(read(r.T, node.Scratch(r.T, "kubelet.log")),
				"podinit/spec:3:3: apps[0].maxRestart: unknown field; did you mean `maxRestarts`?")
		})
	},
	"listed-earlier-blocks": func(r row) {
		hook := "lifecycle: {postStart: {exec: {command: [touch, /marks/hook]}}}"
		p := r.pod("Never", afterDB, container("db", database), container("web", untilStop, hook))
		p.awaitLines("web", "podinit: web is waiting for db to be ready", 1)
		p.until("web", "to be shown as waiting", func(s corev1.ContainerStatus) bool { return s.State.Waiting != nil })
		mark(r.T, "go")
		p.ready("web")
		p.exec("web", "test -e /marks/hook")
	},
	"listed-later-is-held": func(r row) {
		p := r.held(untilStop)
		// The kubelet would not come to db if web's start blocked.
		p.running("db")
		p.ready("web")
		if logs := p.Logs("web"); logs != "podinit: web is waiting for db to be ready\n" {
			r.Errorf("web has run: %q", logs)
		}
		mark(r.T, "go")
		p.awaitLines("web", "up", 1)
	},
	"held-tcp-liveness-kills": func(r row) {
		ended := r.held(serve, "livenessProbe: "+tcpProbe).terminated("web")
		if ended.ExitCode != 143 {
			r.Errorf("ended as %s", ended)
		}
	},
	"held-startup-probe-protects": func(r row) {
		p := r.held(serve, "livenessProbe: "+tcpProbe,
			"startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 600}",
		)
		p.running("db")
		// Twice the time in which the liveness probe would have killed it.
		p.exec("db", "sleep 4")
		mark(r.T, "go")
		p.ready("web")
	},
	"held-exec-probes-are-discarded": func(r row) {
		p := r.held(untilStop, "livenessProbe: "+execProbe(`["true"]`), "readinessProbe: "+execProbe(`["true"]`))
		p.awaitDiscardedProbes("web", 18)
		if p.running("web").Ready {
			r.Error("it is ready before it has run")
		}
		mark(r.T, "go")
		p.ready("web")
	},
	"held-post-start-kills": func(r row) {
		p := r.held(untilStop, `lifecycle: {postStart: {exec: {command: ["true"]}}}`)
		if ended := p.terminated("web"); ended.ExitCode != 143 || countLines(p.Logs("web"), "up") != 0 {
			r.Errorf("ended as %s", ended)
		}
	},
}
