# Under Never, a container that a probe stops and that exits with 0 has succeeded.
apiVersion: v1
kind: Pod
metadata:
  name: probe-kill-clean-exit
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "echo TERM; exit 0" TERM; sleep 600 & wait']
    livenessProbe: {exec: {command: ['false']}, initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 1}
