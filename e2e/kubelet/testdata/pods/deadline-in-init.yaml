# The deadline counts init containers too.
apiVersion: v1
kind: Pod
metadata:
  name: deadline-in-init
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 10
  terminationGracePeriodSeconds: 1
  initContainers:
  - name: init
    image: localhost/busybox:1
    command: [sleep, '600']
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, unreachable]
