# A failed liveness probe stops the container, preStop first.
apiVersion: v1
kind: Pod
metadata:
  name: probe-liveness-exec
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "cat /tmp/hook; exit 8" TERM; touch /tmp/sick; sleep 600 & wait']
    livenessProbe: {exec: {command: [test, '!', -e, /tmp/sick]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}
    lifecycle:
      preStop:
        exec: {command: [sh, -c, 'echo preStop ran >/tmp/hook']}
