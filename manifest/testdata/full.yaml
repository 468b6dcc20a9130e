# Sets every field of the model. full.json says the same.
version: 1
name: shop
namespace: retail
dialect: native
labels: {tier: café}
annotations: {owner: Zoë}
exitPolicy: onAnyFailure
execPolicy: runToCompletion
restartPolicy: OnFailure
maxRestarts: 20
withinSeconds: 600
backoff: {initialSeconds: 0.5, maxSeconds: 10, resetSeconds: 120}
holdOnFailure: true
terminationGracePeriodSeconds: 20
activeDeadlineSeconds: 3600
hostname: shop.local
hostNetwork: true
hostIPC: false
hostUsers: true
hostAliases: [{ip: 10.0.0.7, hostnames: [db.local]}]
dnsPolicy: None
dnsConfig:
  nameservers: [10.0.0.53]
  searches: [shop.local]
  options: [{name: ndots, value: "2"}]
shareProcessNamespace: false
securityContext:
  runAsUser: 1000
  runAsGroup: 1001
  runAsNonRoot: true
  supplementalGroups: [4, 27]
  fsGroup: 2000
  fsGroupChangePolicy: OnRootMismatch
  supplementalGroupsPolicy: Strict
  sysctls: [{name: kernel/shmmax, value: "65536"}]
  seccompProfile: {type: Localhost, localhostProfile: full.json}
  appArmorProfile: {type: Localhost, localhostProfile: strict}
  seLinuxOptions: {user: system_u, role: system_r, type: container_t, level: "s0:c1,c2"}
resources:
  limits: {cpu: 2, memory: 1Gi, pids: 512}
volumes:
  - name: cache
    emptyDir: {medium: Memory, sizeLimit: 16Mi, mode: "1777", uid: 1, gid: 2}
  - name: data
    hostPath: {path: data, type: DirectoryOrCreate, recursive: false}
  - name: keys
    files:
      items:
        - {path: a/token, content: s3cret, mode: "0400", secret: true}
        - {path: blob, content: {base64: AP8=}}
  - name: state
    persistentVolumeClaim: {claimName: shop.state, readOnly: true, accessMode: ReadWriteMany}
apps:
  - name: migrate
    role: init
    after: [db]
    command:
      - sh
      - -c
      - |
        echo migrating
        exit 0
  - name: db
    rootfs: transcripts
    command: [redis-server]
    args: [--port, $(PORT)]
    env:
      - {name: PORT, value: "6379", secret: false}
    workingDir: /data
    ports:
      - {name: redis, containerPort: 6379, hostPort: 6379, hostIP: 0.0.0.0, protocol: TCP, count: 2, socketActivated: true}
    volumeMounts:
      - {name: data, mountPath: /data, subPath: redis}
      - {name: cache, mountPath: /cache, readOnly: true}
    resources:
      limits: {memory: 64Mi}
      requests: {cpu: 250m, memory: 32Mi}
    devices: [{hostPath: /dev/zero, path: /dev/source, permissions: rw}]
    rlimits:
      nofile: {soft: 1024, hard: 4096}
      core: unlimited
    securityContext:
      runAsUser: 999
      runAsGroup: 999
      runAsNonRoot: true
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
      appArmorProfile: {type: RuntimeDefault}
      seLinuxOptions: {level: s0}
    execPolicy: runForever
    restartPolicy: Always
    restartPolicyRules:
      - action: RestartAllContainers
        exitCodes: {operator: In, values: [42]}
    maxRestarts: 5
    withinSeconds: 60
    backoff: {initialSeconds: 1}
    startupProbe:
      tcpSocket: {host: 127.0.0.1, port: redis}
      initialDelaySeconds: 0.25
      failureThreshold: 30
    readinessProbe:
      exec: {command: [redis-cli, ping]}
      periodSeconds: 2
      timeoutSeconds: 0.5
      startPeriodSeconds: 20
      startIntervalSeconds: 1
      successThreshold: 2
    livenessProbe:
      grpc: {port: 9000, service: db}
      terminationGracePeriodSeconds: 1
    lifecycle:
      preStart:
        exec: {command: [touch, /tmp/starting]}
      postStart:
        httpGet:
          host: localhost
          port: 8443
          path: /warm
          scheme: HTTPS
          httpHeaders: [{name: X-Hook, value: start}]
      preStop:
        sleep: {seconds: 1.5}
      postStop:
        exec: {command: [rm, /tmp/starting]}
      stopSignal: SIGINT
    terminationGracePeriodSeconds: 10
    terminationMessagePath: /tmp/why
    terminationMessagePolicy: File
  - name: job
    command: [work]
    securityContext: {privileged: true}
    onExit: nothing
    onFailure: restart
    significant: true
  - name: web
    annotations: {owner: web}
    image: example.com/web:1
    imagePullPolicy: Never
    imageHealthCheck: false
    createWorkingDir: true
    oomScoreAdj: -10
    securityContext:
      user: "33"
      group: www
      supplementalGroups: [5]
      ambientCapabilities: [NET_BIND_SERVICE]
      maskedPaths: []
      readonlyPaths: [/proc/sys]
      seccompProfile: {type: Inline, profile: '{"defaultAction": "SCMP_ACT_LOG"}'}
  - name: tool
    bundle: bundle
  - name: report
    command: [report]
    enabled: true
    profiles: [reports]
    replicas: 2
    schedule: 30 2 * * *
    timeZone: UTC
    umask: 027
    env: {FORMAT: {default: csv}}
include: pod.d/*.yaml
envFile: {path: local.env, required: false}
onEvent:
  - {events: [gaveUp], exec: {command: [alert]}, like: job, timeoutSeconds: 2, maxPerMinute: 3}
  - {events: [oomKilled], httpPost: {url: "https://example.com/hook"}}
groups:
  - name: root
    members: [db, batch]
    strategy: rest_for_one
    maxRestarts: 4
    withinSeconds: 60
    backoff: {maxSeconds: 2}
    autoShutdown: all_significant
  - name: batch
    members: [job]
    autoShutdown: any_significant
    restartPolicy: OnFailure
    significant: true
