# allowPrivilegeEscalation: false sets no_new_privs, and nothing else does.
apiVersion: v1
kind: Pod
metadata:
  name: security-escalation
spec:
  restartPolicy: Never
  containers:
  - name: default
    image: localhost/busybox:1
    command: &show [grep, ^NoNewPrivs, /proc/self/status]
  - name: not-root
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
    command: *show
  - name: forbidden
    image: localhost/busybox:1
    securityContext: {allowPrivilegeEscalation: false}
    command: *show
