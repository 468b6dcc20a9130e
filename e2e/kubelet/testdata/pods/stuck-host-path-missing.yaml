# A hostPath of type Directory must exist.
apiVersion: v1
kind: Pod
metadata:
  name: stuck-host-path-missing
spec:
  restartPolicy: Never
  volumes: [{name: v, hostPath: {path: /var/opt/host/missing, type: Directory}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [echo, unreachable]
    volumeMounts: [{name: v, mountPath: /v}]
