# A liveness probe that cannot be run gives no verdict.
apiVersion: v1
kind: Pod
metadata:
  name: probe-command-missing
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "echo TERM; exit 1" TERM; sleep 4 & wait; echo left alone']
    livenessProbe: {exec: {command: [no-such-program]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}
