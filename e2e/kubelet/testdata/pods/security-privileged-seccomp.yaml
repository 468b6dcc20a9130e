# A privileged container that names a seccomp profile, or whose pod does.
apiVersion: v1
kind: Pod
metadata:
  name: security-privileged-seccomp
spec:
  restartPolicy: Never
  securityContext: {seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: own
    image: localhost/busybox:1
    securityContext: {privileged: true, seccompProfile: {type: RuntimeDefault}}
    command: &show [grep, '^Seccomp:', /proc/self/status]
  - name: of-the-pod
    image: localhost/busybox:1
    securityContext: {privileged: true}
    command: *show
