# A privileged container may mount, and has no seccomp filter and no read-only /proc/sys.
apiVersion: v1
kind: Pod
metadata:
  name: security-privileged
spec:
  restartPolicy: Never
  containers:
  - name: privileged
    image: localhost/busybox:1
    securityContext: {privileged: true}
    command:
    - sh
    - -c
    - |
      grep '^Seccomp:' /proc/self/status
      mount -t tmpfs tmpfs /tmp && echo mounted
      awk '$2 == "/proc/sys" { print $2, substr($4, 1, 2) }' /proc/mounts
  - name: ordinary
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      mount -t tmpfs tmpfs /tmp 2>/dev/null || echo not mounted
      awk '$2 == "/sys" || $2 == "/proc/sys" { print $2, substr($4, 1, 2) }' /proc/mounts
      cat /proc/keys /proc/timer_list 2>/dev/null | wc -c
