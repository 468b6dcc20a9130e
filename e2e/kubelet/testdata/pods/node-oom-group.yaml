# An OOM kill of one process ends its container, also when the limit is the pod's.
apiVersion: v1
kind: Pod
metadata:
  name: node-oom-group
spec:
  restartPolicy: Never
  resources: {limits: {memory: 48Mi}}
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'sleep 2; dd if=/dev/zero of=/dev/null bs=128M count=1; sleep 5; echo survived']
