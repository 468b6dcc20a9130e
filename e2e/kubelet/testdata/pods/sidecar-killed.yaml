# A sidecar that ignores TERM is killed after the grace period, and the pod still succeeds.
apiVersion: v1
kind: Pod
metadata:
  name: sidecar-killed
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 2
  initContainers:
  - name: sidecar
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sleep, '600']
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, done]
