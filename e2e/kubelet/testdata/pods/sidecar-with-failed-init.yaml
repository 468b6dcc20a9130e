# A failed init container stops the sidecar before it.
apiVersion: v1
kind: Pod
metadata:
  name: sidecar-with-failed-init
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: sidecar
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "echo TERM; exit 0" TERM; touch /v/up; sleep 600 & wait']
    volumeMounts: [{name: v, mountPath: /v}]
  - name: bad
    image: localhost/busybox:1
    command: [sh, -c, 'until [ -e /v/up ]; do sleep 0.1; done; exit 2']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, unreachable]
