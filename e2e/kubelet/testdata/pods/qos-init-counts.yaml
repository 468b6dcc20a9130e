# An init container without limits keeps a pod from being Guaranteed.
apiVersion: v1
kind: Pod
metadata:
  name: qos-init-counts
spec:
  restartPolicy: Never
  initContainers:
  - name: init
    image: localhost/busybox:1
    command: ['true']
  containers:
  - name: main
    image: localhost/busybox:1
    resources: {limits: {cpu: 500m, memory: 64Mi}}
    command: ['true']
