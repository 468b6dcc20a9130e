# A StartError is a failure like any other: it restarts, and backs off.
apiVersion: v1
kind: Pod
metadata:
  name: start-error-retried
spec:
  restartPolicy: OnFailure
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: early
    image: localhost/busybox:1
    command: [/v/echo, found]
    volumeMounts: [{name: v, mountPath: /v}]
  - name: installer
    image: localhost/busybox:1
    command: [sh, -c, 'sleep 6; cp /bin/busybox /v/echo']
    volumeMounts: [{name: v, mountPath: /v}]
