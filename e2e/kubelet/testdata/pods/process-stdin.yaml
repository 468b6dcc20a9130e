# With stdin: true, a read waits where it would otherwise meet the end of the input.
apiVersion: v1
kind: Pod
metadata:
  name: process-stdin
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    stdin: true
    command: [sh, -c, 'timeout 1 dd bs=1 count=1 2>/dev/null; echo $?']
