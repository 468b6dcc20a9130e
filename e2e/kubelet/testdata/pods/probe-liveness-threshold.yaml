# Only consecutive failures count: the probe fails twice, passes, and then fails for good.
apiVersion: v1
kind: Pod
metadata:
  name: probe-liveness-threshold
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "head -n 6 /tmp/results; exit 1" TERM; sleep 600 & wait']
    livenessProbe:
      exec:
        command: [sh, -c, 'touch /tmp/results; [ $(wc -l </tmp/results) = 2 ]; r=$?; echo $r >>/tmp/results; exit $r']
      periodSeconds: 1
      timeoutSeconds: 10
