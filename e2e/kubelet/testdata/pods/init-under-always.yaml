# Always, the default policy, does not repeat an init container that succeeded.
apiVersion: v1
kind: Pod
metadata:
  name: init-under-always
spec:
  initContainers:
  - name: init
    image: localhost/busybox:1
    command: [echo, init]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "exit 0" TERM; sleep 1; echo stop this pod; sleep 600 & wait']
