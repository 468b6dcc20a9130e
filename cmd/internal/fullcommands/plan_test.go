package fullcommands

import (
	"strings"
	"testing"
)

const plannedManifest = `
name: shop
exitPolicy: onAnyFailure
activeDeadlineSeconds: 3600
volumes: [{name: data, hostPath: {path: /srv/data}}, {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]
apps:
- {name: migrate, role: init, command: [migrate], after: [db], env: {PRICE: $$5}}
- name: cron
  command: [sh, -c, "echo \e[2J; cron"]
  terminationGracePeriodSeconds: 0
  restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [1, 2]}}]
groups:
- name: stack
  strategy: rest_for_one
  max_restarts: 4
  members:
  - name: db
    command: [redis-server]
    rootfs: /no/such/dir
    volumeMounts: [{name: data, mountPath: /data, readOnly: true}]
    resources: {limits: {memory: 64Mi}}
    ports: [{name: redis, containerPort: 6379}]
    readinessProbe: {tcpSocket: {port: redis}}
  - name: front
    autoShutdown: any_significant
    members:
    - name: web
      command: [web]
      restartPolicy: transient
      significant: true
      livenessProbe: {httpGet: {port: 80, path: /healthz}, initialDelaySeconds: 0.5}
      lifecycle: {preStop: {sleep: {seconds: 2}}, stopSignal: QUIT}
`

func TestPlanDrawsThePod(t *testing.T) {
	const want = `pod shop
  exit policy     onAnyFailure
  budget          unlimited restarts
  grace           30s
  deadline        3600s
  network         own, hostname shop
  volume data     hostPath /srv/data
  volume scratch  emptyDir, in memory, at most 1Mi

tree
  ├── migrate      init, runs once, after db
  ├── cron         main, restarts by rule
  └── stack        rest_for_one, 4 restarts in 5s
      ├── db       main, always restarts
      └── front    one_for_one, 1 restart in 5s, permanent, autoShutdown any_significant
          └── web  main, restarts on failure, significant

start order (the apps of one step do not wait for each other)
  1  db
  2  migrate
  3  cron, web

stop order
  1  cron, web
  2  migrate
  3  db

app migrate
  command  migrate
  root     the filesystem that podinit runs in
  on exit  success: nothing, failure: nothing
  stop     SIGTERM, SIGKILL after 30s

app cron
  command     sh -c "echo \x1b[2J; cron"
  root        the filesystem that podinit runs in
  rule        exit code In [1 2]: restart
  on exit     success: nothing, failure: nothing
  own budget  unlimited restarts
  back-off    0.1s doubling to 30s (reset after 60s)
  stop        SIGKILL at once

app db
  command     redis-server
  root        /no/such/dir
  mount       data at /data, read-only
  limits      memory 64Mi
  on exit     success: restart, failure: restart
  own budget  unlimited restarts
  back-off    none
  readiness   tcpSocket :6379, every 10s, timeout 1s, failureThreshold 3
  stop        SIGTERM, SIGKILL after 30s

app web
  command     web
  root        the filesystem that podinit runs in
  on exit     success: nothing, failure: restart
  own budget  unlimited restarts
  back-off    none
  liveness    httpGet :80/healthz, after 0.5s, every 10s, timeout 1s, failureThreshold 3
  preStop     sleep 2s
  stop        SIGQUIT, SIGKILL after 30s
`
	if stdout, stderr, code := runOnManifest(plannedManifest, "plan -"); stdout != want || stderr != "" || code != 0 {
		t.Errorf("got exit %d\nstdout:\n%s\nstderr:\n%s", code, stdout, stderr)
	}
}

func TestPlanAsJSONLoadsToTheSamePod(t *testing.T) {
	planned, stderr, code := runOnManifest(plannedManifest, "plan - -o json --grace 7 -e COST=$9")
	if code != 0 || !strings.Contains(planned, `"terminationGracePeriodSeconds": 7`) {
		t.Fatalf("got exit %d\n%s%s", code, planned, stderr)
	}
	if again, stderr, _ := runOnManifest(planned, "plan - -o json"); again != planned || stderr != "" {
		t.Errorf("the plan of\n%s\nis\n%s%s", planned, again, stderr)
	}
}

func TestPlanOfAKubernetesPod(t *testing.T) {
	const want = `pod web
  format       kubernetes
  namespace    default
  QoS class    BestEffort
  exit policy  untilAll
  budget       unlimited restarts
  grace        30s
  network      own, hostname web
  volume keys  files TOKEN (secret)

tree
  └── web  main, runs once

start order (the apps of one step do not wait for each other)
  1  web

stop order
  1  web

app web
  command  the image's entrypoint, then (secret)
  root     image web:1, pull IfNotPresent
  mount    keys at /keys
  on exit  success: nothing, failure: nothing
  stop     the image's signal or SIGTERM, SIGKILL after 30s

irrelevant on one machine
  spec.nodeSelector
  "Service/\x1b[2J"
`
	const files = podUsingSecret + "---\n" + secretOfPod + "\n---\n" +
		`{apiVersion: v1, kind: Service, metadata: {name: "\e[2J"}}`
	if stdout, stderr, code := runOnManifest(files, "plan -"); stdout != want || stderr != "" || code != 0 {
		t.Errorf("got exit %d\nstdout:\n%s\nstderr:\n%s", code, stdout, stderr)
	}
	planned, _, _ := runOnManifest(files, "plan - -o json")
	again, stderr, _ := runOnManifest(planned, "plan - -o json")
	if again != planned || stderr != "" || strings.Contains(planned, "s3cret") {
		t.Errorf("the plan of\n%s\nis\n%s%s", planned, again, stderr)
	}
}
