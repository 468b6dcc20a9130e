# A container is PID 1 of its own namespace, so without a handler it ignores TERM and is killed.
apiVersion: v1
kind: Pod
metadata:
  name: stop-grace-expires
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 2
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'echo stop this pod; exec sleep 600']
