# A pod whose containers all exit with 0 when stopped has succeeded.
apiVersion: v1
kind: Pod
metadata:
  name: stop-graceful
spec:
  restartPolicy: Always
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "echo TERM; sleep 1; echo drained; exit 0" TERM; echo stop this pod; sleep 600 & wait']
