# Exit codes are kept as they are, and 137 alone does not mean a lack of memory.
apiVersion: v1
kind: Pod
metadata:
  name: exit-codes
spec:
  restartPolicy: Never
  containers:
  - name: zero
    image: localhost/busybox:1
    command: [sh, -c, 'exit 0']
  - name: not-found-by-shell
    image: localhost/busybox:1
    command: [sh, -c, 'exit 127']
  - name: like-a-kill
    image: localhost/busybox:1
    command: [sh, -c, 'exit 137']
  - name: highest
    image: localhost/busybox:1
    command: [sh, -c, 'exit 255']
