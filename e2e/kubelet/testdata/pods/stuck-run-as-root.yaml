# runAsNonRoot refuses an image that runs as root.
apiVersion: v1
kind: Pod
metadata:
  name: stuck-run-as-root
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    securityContext: {runAsNonRoot: true}
    command: [echo, unreachable]
