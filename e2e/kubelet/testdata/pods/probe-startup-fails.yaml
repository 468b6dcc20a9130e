# A startup probe that never passes stops the container.
apiVersion: v1
kind: Pod
metadata:
  name: probe-startup-fails
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "echo TERM; exit 2" TERM; sleep 600 & wait']
    startupProbe: {httpGet: {port: 8080}, periodSeconds: 1, failureThreshold: 3}
