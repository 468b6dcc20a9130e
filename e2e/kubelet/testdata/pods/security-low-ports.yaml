# Any user may bind any port, and ping, with no capability.
apiVersion: v1
kind: Pod
metadata:
  name: security-low-ports
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000, capabilities: {drop: [ALL]}}
    command: [sh, -c, 'httpd -p 80 && echo bound 80; sysctl net.ipv4.ping_group_range']
