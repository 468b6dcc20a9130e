# The seccomp mode of a container that asks for none.
apiVersion: v1
kind: Pod
metadata:
  name: security-seccomp-unset
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [grep, '^Seccomp:', /proc/self/status]
