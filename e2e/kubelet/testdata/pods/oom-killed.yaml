# A container that outgrows its memory limit is OOMKilled.
apiVersion: v1
kind: Pod
metadata:
  name: oom-killed
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    resources: {limits: {memory: 32Mi}}
    command: [sh, -c, 'sleep 1; exec dd if=/dev/zero of=/dev/null bs=128M count=1']
