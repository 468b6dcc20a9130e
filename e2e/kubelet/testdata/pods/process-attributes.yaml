# The rest of what a process inherits, and the owners of its streams and its root.
apiVersion: v1
kind: Pod
metadata:
  name: process-attributes
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/configured:1
    securityContext: {seccompProfile: {type: RuntimeDefault}}
    command:
    - sh
    - -c
    - |
      cd /proc/1
      grep -E '^(Umask|TracerPid|NoNewPrivs|Seccomp):' status
      grep . personality coredump_filter /proc/self/timerslack_ns
      echo priority, nice and policy $(cut -d ' ' -f 18,19,41 stat)
      stat -L -c '%n %F' fd/0 fd/1 fd/2
      echo reopened >/dev/stdout
      echo reopened >/dev/stderr
      stat -c '%n %a %u:%g' / /tmp /proc /sys
      ls / | xargs
