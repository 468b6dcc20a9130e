package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"podinit/internal/podtest"
)

func TestKnativeContractNamesTestsThatExist(t *testing.T) {
	page, err := os.ReadFile(podtest.Project(t, "docs/reference/knative-contract.md"))
	if err != nil {
		t.Fatal(err)
	}
	var sources []byte
	for _, pattern := range []string{"e2e/*_test.go", "manifest/*_test.go", "controller/internal/activator/*_test.go"} {
		names, _ := filepath.Glob(podtest.Project(t, pattern))
		for _, name := range names {
			text, _ := os.ReadFile(name)
			sources = append(sources, text...)
		}
	}
	clauses := regexp.MustCompile(`(?m)^\| (?:MUST|SHOULD|MAY)\b.*`).FindAllString(string(page), -1)
	for _, clause := range clauses {
		tests := regexp.MustCompile(`\bTest\w+`).FindAllString(clause, -1)
		for _, test := range tests {
			if !strings.Contains(string(sources), "\nfunc "+test+"(") {
				t.Errorf("there is no %s", test)
			}
		}
		if len(tests) == 0 {
			t.Errorf("no test shows %s", clause)
		}
	}
	if len(clauses) < 30 {
		t.Errorf("the table has only %d clauses", len(clauses))
	}
}

// knativeScript has a container run a script, and returns what that printed.
func knativeScript(t *testing.T, fields, script string, flags ...string) (*knativeService, string) {
	s := newKnative(t, "", "containers: [{"+fields+
		`image: fs, command: [sh, -c, 'sh /v/script >/v/out 2>&1; exec payload serve'], volumeMounts: [{name: v, mountPath: /v}]}],
      volumes: [{name: v, hostPath: {path: v}}]`, flags...)
	s.Write("v/script", script)
	return s.start(), s.Read("v/out")
}

func TestKnativeEnvironment(t *testing.T) {
	for name, c := range map[string][2]string{"default port": {"", "8080"},
		"own port": {"ports: [{containerPort: 81}], ", "81"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, out := knativeScript(
				t,
				c[0],
				`echo $PORT $K_SERVICE $K_CONFIGURATION $K_REVISION; cat; echo stdin ended $?; test -t 0 -o -t 1 || echo no terminal; id -u`,
			)
			s.Equal(out, fmt.Sprintf("%s %s %[2]s %[2]s-00001\nstdin ended 0\nno terminal\n0\n", c[1], s.Name))
			s.answersAs(1)
			s.Stop(0)
		})
	}
}

func TestKnativeFilesystems(t *testing.T) {
	const script = `id -u
mkdir /tmp/a /var/log/a && mv /var/log/a /var/log/b && echo writable
awk '$2 ~ "^/(proc|sys|dev/pts|dev/shm)$" { print $2, $3 }' /proc/mounts | sort
for name in null zero full random urandom tty ptmx; do test -c /dev/$name || echo no $name; done
for name in fd stdin stdout stderr; do test -L /dev/$name || echo no $name; done
test -f /etc/resolv.conf -a -s /etc/hosts -a -s /etc/hostname || echo no network files
grep ^Seccomp: /proc/self/status`
	for name, context := range map[string]string{"writable root": "",
		"read-only root": "readOnlyRootFilesystem: true, "} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, out := knativeScript(t, "securityContext: {"+context+"runAsUser: 2020}, ", script)
			s.Equal(out, "2020\nwritable\n/dev/pts devpts\n/dev/shm tmpfs\n/proc proc\n/sys sysfs\nSeccomp:\t2\n")
		})
	}
}

func TestKnativeKeepsTheImagesLogFolders(t *testing.T) {
	t.Parallel()
	s := newKnative(t, "", "containers: [{image: fs, command: [sh, -c, 'ls /var/log/app; exec payload serve']}]")
	s.OwnRootfs()
	s.Write("fs/var/log/app/kept", "")
	s.start().Stop(0)
	s.Contains(s.Stdout(), "kept")
	info, err := os.Stat(s.Path("fs/var/log"))
	s.Must(err)
	s.Equal(info.Mode().String(), "drwxr-xr-x")
}

func TestKnativeCgroupFilesShowTheLimitsAndAreReadOnly(t *testing.T) {
	t.Parallel()
	files, want := "memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us",
		"134217728\n150000\n100000\n"
	if onlyCgroupV2() {
		files, want = "memory.max cpu.max", "134217728\n150000 100000\n"
	}
	s, out := knativeScript(t, "resources: {limits: {memory: 128Mi, cpu: 1500m}}, ",
		"cd /sys/fs/cgroup; cat "+files+"; for f in "+files+
			"; do (cat $f >>$f) 2>&1 | grep -q Read-only || echo can write $f; done")
	s.Equal(out, want)
}

func TestKnativeFailsAUserThatIsProhibited(t *testing.T) {
	t.Parallel()
	s := newKnative(t, "serving.knative.dev/progress-deadline: 10m",
		"securityContext: {runAsNonRoot: true}, containers: [{SERVE}]")
	s.Start()
	s.Await("the refusal", func() bool { return strings.Contains(s.Stderr(), "runAsNonRoot") })
	s.Equal(fmt.Sprint(s.servers(), s.status().LatestReadyRevisionName), "[]")
}

func TestKnativeRefusesWhatTheContractKeepsFromDevelopers(t *testing.T) {
	t.Parallel()
	for field, spec := range map[string]string{
		"hostNetwork":           "hostNetwork: true, containers: [{SERVE}]",
		"hostPID":               "hostPID: true, containers: [{SERVE}]",
		"hostIPC":               "hostIPC: true, containers: [{SERVE}]",
		"shareProcessNamespace": "shareProcessNamespace: true, containers: [{SERVE}]",
		"sysctls":               `securityContext: {sysctls: [{name: net.core.somaxconn, value: "9"}]}, containers: [{SERVE}]`,
		"seccompProfile":        "containers: [{SERVE, securityContext: {seccompProfile: {type: Unconfined}}}]",
		"privileged":            "containers: [{SERVE, securityContext: {privileged: true}}]",
		"capabilities.add":      "containers: [{SERVE, securityContext: {capabilities: {add: [MKNOD]}}}]",
		"maskedPaths":           "containers: [{SERVE, securityContext: {maskedPaths: []}}]",
		"readonlyPaths":         "containers: [{SERVE, securityContext: {readonlyPaths: []}}]",
		"rlimits":               "containers: [{SERVE, rlimits: {nofile: 99}}]",
		"oomScoreAdj":           "containers: [{SERVE, oomScoreAdj: 5}]",
		"volumeDevices":         "containers: [{SERVE, volumeDevices: [{name: v, devicePath: /dev/v}]}]",
		"mountPropagation":      "volumes: [{name: v}], containers: [{SERVE, volumeMounts: [{name: v, mountPath: /v, mountPropagation: Bidirectional}]}]",
		"tty":                   "containers: [{SERVE, tty: true}]",
		"preStop":               "containers: [{SERVE, lifecycle: {preStop: {sleep: {seconds: 1}}}}]",
		"hostPort":              "containers: [{SERVE, ports: [{containerPort: 80, hostPort: 80}]}]",
		"ports[1]":              "containers: [{SERVE, ports: [{containerPort: 80}, {containerPort: 81}]}]",
		"ports[0].name":         "containers: [{SERVE, ports: [{containerPort: 80, name: web}]}]",
		"readinessProbe.exec":   "containers: [{SERVE, readinessProbe: {exec: {command: [x]}}}]",
		"tcpSocket.port":        "containers: [{SERVE, livenessProbe: {tcpSocket: {port: 81}}}]",
	} {
		s := newKnative(t, "", spec)
		s.Start().Ends(125)
		if !regexp.MustCompile(`pod.yaml:6:\d+: \S*` + regexp.QuoteMeta(field) + ": ").MatchString(s.Stderr()) {
			s.Fatalf("%s is not named", field)
		}
	}
}

func TestKnativeHeaders(t *testing.T) {
	s := startKnative(t, "", "containers: [{SERVE}]")
	host := strings.TrimPrefix(s.url, "http://")
	seen := s.seen(http.Header{"X-Own": {"1", "2"}, "X-B3-Traceid": {"b3"}, "User-Agent": {"test"}})
	trace := seen.Get("Traceparent")
	if !regexp.MustCompile(`^00-[0-9a-f]{32}-[0-9a-f]{16}-01$`).MatchString(trace) ||
		s.seen(nil).Get("Traceparent") == trace {
		s.Fatalf("the trace began with %q", trace)
	}
	s.Equal(
		fmt.Sprint(seen),
		fmt.Sprintf(
			`map[Forwarded:[for=127.0.0.1;host="%s";proto=http] Host:[%[1]s] Proto:[HTTP/1.1] Traceparent:[%s] Uri:[/request] `+
				"User-Agent:[test] X-B3-Traceid:[b3] X-Forwarded-For:[127.0.0.1] X-Forwarded-Proto:[http] X-Own:[1 2]]",
			host,
			trace,
		),
	)
	seen = s.seen(http.Header{"Traceparent": {trace}, "Tracestate": {"a=b"}})
	s.Equal(seen.Get("Traceparent")+" "+seen.Get("Tracestate"), trace+" a=b")
}

func TestKnativeProtocols(t *testing.T) {
	for name, c := range map[string][2]string{
		"the app declines h2c": {"", "HTTP/1.1"},
		"the app accepts h2c":  {", args: [offer-h2c]", "HTTP/2.0"},
		"a port named http1":   {", args: [offer-h2c], ports: [{name: http1}]", "HTTP/1.1"},
		"a port named h2c":     {", ports: [{name: h2c}]", "HTTP/2.0"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startKnative(t, "", "containers: [{SERVE"+c[0]+"}]")
			s.Equal(s.seen(nil).Get("Proto"), c[1])

			socket, err := websocket.Dial("ws"+strings.TrimPrefix(s.url, "http")+"/socket", "", s.url)
			s.Must(err)
			var echo string
			s.Must(websocket.Message.Send(socket, "ping"), websocket.Message.Receive(socket, &echo))
			s.Equal(fmt.Sprint(echo, s.status().RequestsInFlight), "ping1")
			s.Must(socket.Close())

			http2 := &http.Transport{Protocols: &http.Protocols{}}
			http2.Protocols.SetUnencryptedHTTP2(true)
			s.client.Transport = http2
			s.Equal(s.seen(nil).Get("Proto"), c[1])
			s.Stop(0)
		})
	}
}

func TestKnativeCarriesGRPC(t *testing.T) {
	s := startKnative(
		t,
		"",
		"timeoutSeconds: 60, containers: [{image: fs, command: [payload, health, $(PORT)], ports: [{name: h2c}]}]",
	)
	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(s.url, "http://"),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	s.Must(err)
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), podtest.Timeout)
	defer cancel()
	client := healthpb.NewHealthClient(conn)
	answer, err := client.Check(ctx, &healthpb.HealthCheckRequest{})
	s.Must(err)
	_, err = client.Check(ctx, &healthpb.HealthCheckRequest{Service: "other"})
	s.Equal(fmt.Sprint(answer.GetStatus(), " ", err), "NOT_SERVING rpc error: code = NotFound desc = unknown service")
	stream, err := client.Watch(ctx, &healthpb.HealthCheckRequest{})
	s.Must(err)
	answer, err = stream.Recv()
	s.Equal(fmt.Sprint(answer.GetStatus(), err), "NOT_SERVING <nil>")
}

func TestKnativeEndsTLSAtTheProxy(t *testing.T) {
	t.Parallel()
	// Its certificate is for 127.0.0.1.
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	s := newKnative(t, "", "containers: [{SERVE}]", "--config", "operator.yaml")
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	s.Must(err)
	s.Write("operator.yaml", "serving: {tlsCertificate: cert.pem, tlsKey: key.pem}")
	s.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	s.Contains(s.Do(125, "run", "pod.yaml", "--image", "fs=./fs", "--config", "operator.yaml"), "key.pem",
		"no such file")
	s.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s.start()
	trusted := x509.NewCertPool()
	trusted.AddCert(donor.Certificate())
	for _, http2 := range []bool{false, true} {
		s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, ForceAttemptHTTP2: http2}
		seen := s.seen(nil)
		s.Equal(seen.Get("X-Forwarded-Proto")+" "+seen.Get("Proto"), "https HTTP/1.1")
		s.Contains(seen.Get("Forwarded"), ";proto=https")
		response, err := s.client.Get(s.url)
		s.Must(err)
		_, err = io.Copy(io.Discard, response.Body)
		s.Must(err, response.Body.Close())
		s.Equal(fmt.Sprint(response.ProtoMajor == 2), fmt.Sprint(http2))
	}
	s.url = strings.Replace(s.url, "https", "http", 1)
	s.Contains(s.get("/"), "400 ")
}

func TestKnativeLogsAFailureAndRestartsTheContainer(t *testing.T) {
	s := startKnative(t, "", "containers: [{SERVE}]")
	held := s.hold()
	instance := held.instance()
	held.finish()
	s.Contains(s.ask(http.MethodPost, "/crash", nil), "502 ")
	s.Await("the logs", func() bool { return strings.Contains(s.Do(0, "logs", s.Name), "out of cheese") })
	s.Await("the report", func() bool { return strings.Contains(s.Stderr(), "exited with code 3") })
	s.Await("the instance's event", func() bool { return strings.Contains(s.Do(0, "events", instance), "exit 3") })
	// Not sooner: until the exit is known, a request can reach the dying process.
	s.answersAs(1)
	s.Stop(0)
}

func TestKnativeKillsWhatOutlivesSIGTERM(t *testing.T) {
	s := startKnative(t, "AS/window: 50ms", "timeoutSeconds: 2, containers: [{SERVE, args: [deaf]}]")
	s.Await("SIGTERM", func() bool { return strings.Contains(s.Stdout(), "got SIGTERM") })
	s.AwaitEvent("exited", "", 1)
	s.Equal(fmt.Sprint(*s.Events("exited")[0].ExitCode, s.servers()), "137 []")
}

func TestKnativeFailsARevisionThatNeverGetsReady(t *testing.T) {
	s := startKnative(t, "", "containers: [{SERVE}]")
	s.apply(0, "", "containers: [{image: fs, command: [sh, -c, 'echo no licence >/dev/termination-log; exit 4']}]")
	s.Contains(s.Do(1, "rollout", "status", s.Name), s.Name+"-00002", "no licence")
	s.answersAs(1)

	// This one lives, but the default probe finds no listener.
	s.apply(0, "serving.knative.dev/progress-deadline: 1s",
		"timeoutSeconds: 1, containers: [{image: fs, command: [sleep, '999']}]")
	s.Contains(s.Do(1, "rollout", "status", s.Name), s.Name+"-00003", "not ready within 1s")
	now := s.await("the end of the failed revision", func(now knativeStatus) bool { return now.Instances == 1 })
	s.Equal(now.LatestReadyRevisionName+" "+now.Conditions[0].Status+" "+now.Conditions[0].Reason,
		s.Name+"-00001 False ProgressDeadlineExceeded")
	s.answersAs(1)
}
