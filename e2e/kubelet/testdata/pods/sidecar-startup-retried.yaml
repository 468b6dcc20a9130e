# A sidecar that fails its startup probe restarts under Never, and the main container waits.
apiVersion: v1
kind: Pod
metadata:
  name: sidecar-startup-retried
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: sidecar
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "exit 5" TERM; [ ! -e /v/first ] || touch /v/second; touch /v/first; sleep 600 & wait']
    startupProbe: {exec: {command: [test, -e, /v/second]}, periodSeconds: 1, timeoutSeconds: 10}
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [ls, /v]
    volumeMounts: [{name: v, mountPath: /v}]
