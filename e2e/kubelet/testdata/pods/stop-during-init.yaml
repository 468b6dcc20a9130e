# A pod that is stopped in an init container has failed, and starts nothing more.
apiVersion: v1
kind: Pod
metadata:
  name: stop-during-init
spec:
  restartPolicy: Never
  initContainers:
  - name: init
    image: localhost/busybox:1
    command: [sh, -c, 'trap "exit 0" TERM; echo stop this pod; sleep 600 & wait']
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, unreachable]
