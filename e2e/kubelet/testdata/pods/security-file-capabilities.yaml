# A file's capabilities reach a user who is not root, also under no_new_privs, if the container has them.
apiVersion: v1
kind: Pod
metadata:
  name: security-file-capabilities
spec:
  restartPolicy: Never
  containers:
  - name: plain
    image: localhost/capable:1
    securityContext: {runAsUser: 1000}
    command: &show [/opt/grep, -E, ^(Cap|NoNewPrivs), /proc/self/status]
  - name: no-new-privs
    image: localhost/capable:1
    securityContext: &strict {runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_RAW]}}
    command: *show
  - name: behind-a-shell
    image: localhost/capable:1
    securityContext: *strict
    command: [sh, -c, '/opt/grep ^Cap /proc/self/status']
  - name: ordinary-file
    image: localhost/capable:1
    securityContext: *strict
    command: [grep, ^Cap, /proc/self/status]
