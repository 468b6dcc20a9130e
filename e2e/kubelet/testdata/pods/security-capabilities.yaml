# The default capabilities, and adding and dropping them.
apiVersion: v1
kind: Pod
metadata:
  name: security-capabilities
spec:
  restartPolicy: Never
  containers:
  - name: default
    image: localhost/busybox:1
    command: &show [grep, ^Cap, /proc/self/status]
  - name: changed
    image: localhost/busybox:1
    securityContext: {capabilities: {add: [NET_ADMIN], drop: [CHOWN, NET_RAW]}}
    command: *show
  - name: only-one
    image: localhost/busybox:1
    securityContext: {capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}}
    command: *show
  - name: not-root
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000, capabilities: {add: [NET_ADMIN]}}
    command: *show
  - name: refused
    image: localhost/busybox:1
    securityContext: {capabilities: {drop: [CHOWN]}}
    command: [sh, -c, 'touch /tmp/file; chown 1000 /tmp/file']
