# A failed init container fails the pod, and what follows it never starts.
apiVersion: v1
kind: Pod
metadata:
  name: init-fails
spec:
  restartPolicy: Never
  initContainers:
  - name: good
    image: localhost/busybox:1
    command: ['true']
  - name: bad
    image: localhost/busybox:1
    command: [sh, -c, 'echo no database >/dev/termination-log; exit 4']
  - name: later
    image: localhost/busybox:1
    command: [echo, unreachable]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, unreachable]
