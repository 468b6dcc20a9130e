# A probe that hangs has failed.
apiVersion: v1
kind: Pod
metadata:
  name: probe-liveness-timeout
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "exit 9" TERM; sleep 600 & wait']
    livenessProbe: {exec: {command: [sleep, '600']}, periodSeconds: 1, failureThreshold: 1}
