# Of a long message, the last 4096 bytes are kept.
apiVersion: v1
kind: Pod
metadata:
  name: message-too-long
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'seq -w 1 1000 | xargs -n 20 >/dev/termination-log']
