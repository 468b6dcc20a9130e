# A sidecar's exit code does not decide the phase.
apiVersion: v1
kind: Pod
metadata:
  name: sidecar-failure-ignored
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: sidecar
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "echo unclean >/dev/termination-log; exit 7" TERM; touch /v/up; sleep 600 & wait']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'until [ -e /v/up ]; do sleep 0.1; done']
    volumeMounts: [{name: v, mountPath: /v}]
