# A StartError in an init container fails the pod.
apiVersion: v1
kind: Pod
metadata:
  name: start-error-in-init
spec:
  restartPolicy: Never
  initContainers:
  - name: init
    image: localhost/busybox:1
    command: [no-such-program]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, unreachable]
