# A readiness probe that keeps failing stops nothing, and holds up no other container.
apiVersion: v1
kind: Pod
metadata:
  name: probe-readiness-never-kills
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: unready
    image: localhost/busybox:1
    command: [sh, -c, 'touch /tmp/probes; until [ $(wc -l </tmp/probes) -ge 3 -a -e /v/next ]; do sleep 0.1; done; echo alive']
    readinessProbe: {exec: {command: [sh, -c, 'echo >>/tmp/probes; exit 1']}, periodSeconds: 1, failureThreshold: 1}
    volumeMounts: [{name: v, mountPath: /v}]
  - name: next
    image: localhost/busybox:1
    command: [touch, /v/next]
    volumeMounts: [{name: v, mountPath: /v}]
