# A container's seccomp profile beats the pod's.
apiVersion: v1
kind: Pod
metadata:
  name: security-seccomp
spec:
  restartPolicy: Never
  securityContext: {seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: confined
    image: localhost/busybox:1
    command: [sh, -c, 'grep ^Seccomp. /proc/self/status | head -n 1; unshare -U true 2>/dev/null || echo no user namespace']
  - name: unconfined
    image: localhost/busybox:1
    securityContext: {seccompProfile: {type: Unconfined}}
    command: [grep, '^Seccomp:', /proc/self/status]
