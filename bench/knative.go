package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The sandbox's network has no other listener.
const (
	servicePort = 9100 + iota
	deploymentPort
	nginxProxyPort
	nginxAppPort
)

func knativeContests(l *lab) []contest {
	proxies := &proxyLab{lab: l}
	return []contest{
		{
			"request at zero",
			[]entrant{
				{"podinit", l.wake("request to a Service at zero", "autoscaling.knative.dev/window: 20ms", 100, 0), 0},
			},
			1,
		},
		{
			"request when frozen",
			[]entrant{{"podinit", l.wake("request to a frozen Service", "podinit/freeze-after: 20ms", 10, 1), 0}},
			1,
		},
		{"proxy 10,000 requests", []entrant{
			{"podinit, Knative", proxies.load("Knative proxy", servicePort), 0},
			{"podinit, Deployment", proxies.load("Deployment balancer", deploymentPort), 0},
			{"nginx", proxies.load("nginx as a proxy", nginxProxyPort), 0.8},
		}, 8},
	}
}

// nginxConfig is for one process, which keeps its connections.
func nginxConfig(body string) string {
	return `daemon off; master_process off; pid /dev/null; events {} ` +
		`http { access_log off; keepalive_requests 1000000000; ` +
		`client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; ` +
		`uwsgi_temp_path /tmp; scgi_temp_path /tmp; ` + body + ` }`
}

func nginxApp(port int) string {
	return nginxConfig(fmt.Sprintf(`server { listen %d; return 200 "hello"; }`, port))
}

// serve applies a workload whose pods run the host's nginx.
func (l *lab) serve(name string, port int, head, annotations string) {
	l.write("app/nginx.conf", nginxApp(8080))
	manifest := l.write(
		name+".yaml",
		"{"+head+`, template: {metadata: {labels: {app: a}, annotations: {`+annotations+`}}, spec: {
		containers: [{name: a, image: host, command: [/usr/sbin/nginx, -e, stderr, -c, /mnt/nginx.conf],
			readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1},
			volumeMounts: [{name: app, mountPath: /mnt}]}], volumes: [{name: app, hostPath: {path: app}}]}}}}`,
	)
	l.detached = append(l.detached, name)
	run(
		l.command(
			"apply",
			manifest,
			"--name",
			name,
			"--image",
			"host=/",
			"--net",
			"private",
			"-p",
			fmt.Sprintf("127.0.0.1:%d:8080", port),
		),
	)
	run(l.command("wait", "--for", "ready", name))
}

const knativeHead = "apiVersion: serving.knative.dev/v1, kind: Service, spec: {traffic: []"

// remark keeps one line up to date.
func (l *lab) remark() func(string) {
	place := sync.OnceValue(func() int {
		l.remarks = append(l.remarks, "")
		return len(l.remarks) - 1
	})
	return func(line string) { i := place(); l.remarks[i] = line }
}

// warmMedian leaves out the first sample, as the table does.
func warmMedian(samples []time.Duration) time.Duration {
	return median(samples[min(1, len(samples)-1):])
}

// wake times a request on a new connection, to its answer's end, once that many instances are left and all are frozen.
func (l *lab) wake(title, annotation string, targetMilliseconds float64, instances int) func() time.Duration {
	name := "wake" + strconv.Itoa(instances)
	prepare, remark := sync.OnceFunc(func() { l.serve(name, servicePort, knativeHead, annotation) }), l.remark()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var samples []time.Duration
	return func() time.Duration {
		prepare()
		for atRest := false; !atRest; time.Sleep(quietGap) {
			var now struct {
				Status struct{ Instances, FrozenInstances int }
			}
			out, err := l.command("status", name, "-o", "json").Output()
			must(err, json.Unmarshal(out, &now))
			atRest = now.Status.Instances == instances && now.Status.FrozenInstances == instances
		}
		began := now()
		response, err := client.Get("http://127.0.0.1:" + strconv.Itoa(servicePort))
		must(err)
		body, err := io.ReadAll(response.Body)
		took := now() - began
		must(err, response.Body.Close())
		if string(body) != "hello" {
			log.Fatalf("%s: %s", response.Status, body)
		}
		samples = append(samples, took)
		typical := milliseconds(warmMedian(samples))
		remark(
			fmt.Sprintf(
				"%s: %.1f ms; target under %g, %s",
				title,
				typical,
				targetMilliseconds,
				verdict(typical < targetMilliseconds),
			),
		)
		return took
	}
}

// A proxyLab puts each proxy before an nginx of its own.
type proxyLab struct {
	*lab
	prepared sync.Once
}

func (p *proxyLab) prepare() {
	p.serve("service", servicePort, knativeHead, "podinit/freeze-after: never")
	p.serve(
		"deployment",
		deploymentPort,
		"apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {app: a}}",
		"",
	)
	// It adds the headers that Knative asks for.
	proxy := nginxConfig(
		fmt.Sprintf(`upstream app { server 127.0.0.1:%d; keepalive 256; keepalive_requests 1000000000; }
		server { listen %d; location / { proxy_pass http://app; proxy_http_version 1.1;
		proxy_set_header Connection ""; proxy_set_header Host $http_host;
		proxy_set_header Forwarded "for=$remote_addr;host=$http_host;proto=$scheme";
		proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
		proxy_set_header X-Forwarded-Proto $scheme;
		proxy_set_header Traceparent "00-$request_id-0000000000000001-01"; } }`, nginxAppPort, nginxProxyPort),
	)
	// Idle, they do not disturb the later contests, and they end with the sandbox.
	for name, config := range map[string]string{"proxy.conf": proxy, "app.conf": nginxApp(nginxAppPort)} {
		cmd := exec.Command("nginx", "-e", "stderr", "-c", p.write(name, config))
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		p.startPeer(cmd)
	}
	time.Sleep(quietGap)
}

// load has wrk keep 32 connections busy for a second.
func (p *proxyLab) load(title string, port int) func() time.Duration {
	var each, tails []time.Duration
	remark := p.remark()
	return func() time.Duration {
		p.prepared.Do(p.prepare)
		took, tail := runWrk(title, nil, "127.0.0.1:"+strconv.Itoa(port))
		each, tails = append(each, took), append(tails, tail)
		remark(
			fmt.Sprintf(
				"%s: %.0f requests/s, p99 %.1f ms",
				title,
				10_000/warmMedian(each).Seconds(),
				milliseconds(warmMedian(tails)),
			),
		)
		return took
	}
}

// runWrk returns the time of 10,000 requests, and the 99th percentile of one. The wrapper's words come before wrk's.
func runWrk(title string, wrapper []string, address string) (took, tail time.Duration) {
	words := append(wrapper, "wrk", "-t1", "-c32", "-d1s", "--latency", "http://"+address)
	out, err := exec.Command(words[0], words[1:]...).Output()
	figures := regexp.MustCompile(`(?s)\n\s+99%\s+(\S+).*Requests/sec:\s+(\S+)`).FindStringSubmatch(string(out))
	must(err)
	if figures == nil || strings.Contains(string(out), "errors") || strings.Contains(string(out), "Non-2xx") {
		log.Fatalf("%s: %s", title, out)
	}
	tail, err = time.ParseDuration(figures[1])
	rate, rateErr := strconv.ParseFloat(figures[2], 64)
	must(err, rateErr)
	return time.Duration(10_000 / rate * float64(time.Second)), tail
}
