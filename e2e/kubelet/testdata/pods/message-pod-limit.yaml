# A pod's messages share 12 KiB: with four containers, each keeps its first 3072 bytes.
apiVersion: v1
kind: Pod
metadata:
  name: message-pod-limit
spec:
  restartPolicy: Never
  initContainers:
  - name: init
    image: localhost/busybox:1
    command: ['true']
  containers:
  - name: long
    image: localhost/busybox:1
    command: [sh, -c, 'seq -w 1 1000 | xargs -n 20 >/dev/termination-log']
  - name: second
    image: localhost/busybox:1
    command: ['true']
  - name: third
    image: localhost/busybox:1
    command: ['true']
